import re
from collections.abc import Iterator

from ...base.knowledge import known
from ...base.spelling import meant
from ...contract import Finding, Findings, Fix, Skip, Snapshot, check, fail, if_known, passed, problem
from ...facts import UNKNOWN, ArgumentFault, flag_of
from ...fixes.files import save_as_utf8
from ...fixes.shell import pip_install
from ...predict.backends import refusal
from ...predict.build import installed_vllm
from ...predict.gpus import gpus_if_known
from ...predict.model import config_if_known, support_if_known
from ...predict.parallel import placed_by, world_size
from ...predict.scope import given_launch
from ._conflicts import conflicts

# What a plug-in of vLLM's can add to.
_EXTENSIBLE = ("unknown-flag", "unknown-name")
# What a script can add to.
_REGISTERED = ("kv_cache_dtype", "load_format", "connector", "reasoning_parser")
_OTHER_DEVICES = r"ROCM|AITER|XPU|IPEX|PALLAS|^CPU|CUSTOM|NO_ATTENTION"
_NO_PARSER = ("reasoning_parser", "none")


@check(
    "launch.arguments",
    needs=("model", "engine", "support", "attention"),
    flags=("tool_call_parser", "reasoning_parser"),
    order=60,
    advises="start",
    needs_engine=False,
    avoidable=False,
    rehearsal_refutes=(
        "unknown-flag",
        "ambiguous-flag",
        "missing-value",
        "bad-value",
        "stray-word",
        "misplaced-model",
        "unknown-key",
    ),
    holds_for="most",
)
def arguments(facts: Snapshot) -> Findings:
    """The installed vLLM accepts these arguments.

    Its flags, their types and their choices are read from its own source. Underscores, abbreviations, `--no-` forms,
    dotted JSON and a `--config` file are treated as vLLM treats them.

    - `unknown-subcommand`, `unknown-flag`, `ambiguous-flag`: vLLM has no such name, or several flags start with it.
      The message suggests the likely spelling.
    - `unknown-key`: a JSON flag has a key that vLLM's configuration class lacks. If this release ignores unknown keys,
      a key that looks misspelled is a warning.
    - `missing-value`, `bad-value`: a value is missing, has the wrong type, is out of range, or names a missing file.
    - `unknown-name`: an attention back end, a parser, a cache dtype, a load format or a connector that this vLLM lacks.
    - `stray-word`: a word that belongs to no flag. It is not shown, as it could be a key.
    - `misplaced-model`: the model is named in a place where this entry point does not take it.
    - `conflict`: one flag needs or excludes another.
    - `no-master`: a node other than the first lacks `--master-addr`. This only warns if both could be on this host.
    - `ray-missing`: the launch asks for Ray, which vLLM no longer installs from 0.18.
    - `config-broken`: the `--config` file is missing or is not a YAML mapping. The message gives the line.
    - `config-encoding`: it is saved as UTF-16.
    - `config-ignored` (a warning): `--config=FILE` is accepted and never read.

    The keywords in `engine_args` are checked for the same types, choices and ranges, as strictly as pydantic does:
    `max_num_seqs=16.0` passes, and `max_model_len="4k"` does not. A wrong value that vLLM may never look at, such as a
    `max_lora_rank` without `enable_lora`, only warns. A dict with `data_parallel_size` above 1 is a `conflict`, as
    `LLM()` refuses it.

    If a vLLM plug-in is installed, an unknown flag or name only warns, because the plug-in may add it. Rarely used
    flags, and JSON values for which vLLM has no configuration class, are listed as not judged.
    """
    launch = facts.launch
    faults = [*launch.faults]
    # An older snapshot has no `arguments`, and has these among its faults.
    if launch.arguments_checked and launch.arguments is not None and not any(fault.certain for fault in faults):
        faults += [*conflicts(facts), *_unknown_names(facts), *_missing_files(facts), *_no_master(facts)]
    yield from filter(None, (_finding(facts, fault) for fault in faults))
    yield from _ray_is_missing(facts)
    if launch.kind == "client":
        yield passed("This launch starts no engine, so its arguments are not judged.")
    elif not faults and not given_launch(facts).arguments_checked:
        raise Skip("The flags of this entry point could not be read from vLLM's source.")
    else:
        aside = f", leaving aside {', '.join(launch.unjudged)}" if launch.unjudged else ""
        yield passed(f"This vLLM takes these arguments{aside}.")


def _finding(facts: Snapshot, fault: ArgumentFault) -> Finding | None:
    config, support = config_if_known(facts), support_if_known(facts)
    if fault.needs_encoder and config and not (config.multimodal or support.multimodal):
        return None
    if fault.spares_tpu and if_known(lambda: installed_vllm(facts).target) == "tpu":
        return None
    doubts = ["It matters only for a multimodal model."] if fault.needs_encoder and config is None else []
    if support.plugins and fault.code in _EXTENSIBLE:
        doubts.append(f"It works only if a plug-in adds it ({', '.join(support.plugins)}).")
    is_encoding = fault.code == "config-encoding" and fault.instead
    place = f"{fault.file}, line {fault.line}" if fault.line else fault.file
    return problem(
        fault.code,
        # lint shows the file and line of every result by itself.
        f"{place}: {fault.detail}" if place and not facts.assumed.is_manifest else fault.detail,
        certain=fault.certain and not doubts,
        scope="launch",
        evidence=doubts,
        fixes=[save_as_utf8(facts, fault.instead or "") if is_encoding else Fix(fault.advice, fault.instead)],
    ).concerning(argument=fault.argument, value=fault.value, file=fault.file, line=fault.line)


def _unknown_names(facts: Snapshot) -> Iterator[ArgumentFault]:
    launch = facts.launch
    backends = {"attention_backend": launch.attention_backend, "mm_encoder_attn_backend": launch.encoder_backend}
    given = {**(launch.arguments or {}), **launch.settings._asdict(), **backends}
    given["load_format"] = launch.settings.load_format.lower()
    for field, names in launch.choices.items():
        flag, value = flag_of(field), str(given.get(field) or "")
        is_heard = flag in facts.source.flags if field in backends else (field, value.lower()) != _NO_PARSER
        if is_heard and value and names and value not in names and UNKNOWN not in value:
            usable = [name for name in names if not (field in backends and re.search(_OTHER_DEVICES, name))]
            near = meant(value, usable)
            if near and field in backends and not _may_serve(facts, near, is_encoder=field != "attention_backend"):
                near = None
            what, instead = ("connector", None) if field == "connector" else (flag, near and f"{flag} {near}")
            detail = f"This vLLM has no {what} '{value[:40]}'" + (f"; did you mean {near}?" if near else ".")
            advice = f"Name one of {', '.join(sorted(usable))}."
            if field == "load_format" and (plugin := known("model")["quantization"]["plugins"].get(value)):
                advice = f"Install {plugin}; this load format has moved to that plug-in."
            if field in backends and not near:
                advice = f"Remove {flag}: vLLM picks a back end that suits the GPU and the model."
            may_be_own = launch.kind == "script" and field in _REGISTERED
            if may_be_own:
                detail += " It works only if the script registers it."
            yield ArgumentFault(
                "unknown-name",
                detail,
                advice,
                instead,
                certain=not may_be_own,
                needs_encoder=field == "mm_encoder_attn_backend",
                argument="kv_transfer_config" if field == "connector" else field,
                value=value,
            )


def _may_serve(facts: Snapshot, name: str, is_encoder: bool) -> bool:
    backend = None if is_encoder else if_known(lambda: facts.attention.backends.get(name))
    return is_encoder or (
        backend is not None and not any(refusal(facts, backend, gpu) for gpu in gpus_if_known(facts)[:1])
    )


def _no_master(facts: Snapshot) -> Iterator[ArgumentFault]:
    launch, settings = facts.launch, facts.launch.settings
    is_further = settings.nnodes > 1 and (launch.arguments or {}).get("node_rank") and settings.data_parallel_size == 1
    if is_further and launch.kind == "command" and not settings.names_master and not launch.unknown:
        # Nodes on one host need a GPU for every worker there.
        gpus = if_known(lambda: facts.driver.nvml.gpus)
        is_elsewhere = bool(gpus) and len(gpus or ()) < world_size(settings)
        detail = "Without --master-addr this node waits for the first one at 127.0.0.1" + (
            "." if is_elsewhere else ". It will wait forever unless that node runs on this host too."
        )
        advice = "Give every node the first node's address as --master-addr."
        yield ArgumentFault("no-master", detail, advice, certain=is_elsewhere)


def _missing_files(facts: Snapshot) -> Iterator[ArgumentFault]:
    for field, path in facts.launch.missing_files.items():
        detail = f"The {flag_of(field)} file {path} does not exist."
        yield ArgumentFault("bad-value", detail, "Correct the path, or mount the file.", argument=field)


def _ray_is_missing(facts: Snapshot) -> Findings:
    if facts.launch.arguments_checked and placed_by(facts.launch) == "Ray" and "ray" not in facts.interpreter.packages:
        fix = Fix("Install it, in the version that the cluster runs.", pip_install(facts, "ray"))
        yield fail("ray-missing", "The launch asks for Ray, which is not installed.", scope="install", fixes=[fix])

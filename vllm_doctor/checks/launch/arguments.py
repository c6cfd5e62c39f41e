from collections.abc import Iterator

from ...base.spelling import nearest
from ...contract import Finding, Findings, Fix, Skip, Snapshot, check, fail, passed, problem
from ...facts import ArgumentFault, flag_of
from ...fixes.shell import pip_install
from ...predict.model import config_if_known, support_if_known
from ...predict.parallel import placed_by
from ...predict.scope import given_launch
from ._conflicts import conflicts

# What a plug-in of vLLM's can add to.
_EXTENSIBLE = ("unknown-flag", "unknown-name")
_NO_PARSER = ("reasoning_parser", "none")


@check(
    "launch.arguments",
    needs=("model", "engine", "support"),
    flags=("tool_call_parser", "reasoning_parser"),
    order=60,
    needs_engine=False,
    avoidable=False,
    rehearsal_refutes=("unknown-flag", "ambiguous-flag", "missing-value", "bad-value", "stray-word", "misplaced-model"),
)
def arguments(facts: Snapshot) -> Findings:
    """The installed vLLM takes these arguments.

    Its flags, their types and their choices are read from its own source. Underscores, abbreviations, `--no-` forms,
    dotted JSON and a `--config` file are treated as vLLM treats them.

    - `unknown-subcommand`, `unknown-flag`, `ambiguous-flag`: with the nearest name, if there is one.
    - `missing-value`, `bad-value`: no value, or one of the wrong type, out of range, or naming no file.
    - `unknown-name`: an attention back end, a parser, a cache dtype or a load format that this vLLM lacks.
    - `stray-word`: a word that belongs to no flag. It is not shown, as it could be a key.
    - `misplaced-model`: the model is named in a place where this entry point does not take it.
    - `conflict`: one flag needs or excludes another.
    - `ray-missing`: the launch asks for Ray, which vLLM no longer installs from 0.18.
    - `config-broken`: the `--config` file is missing or is no YAML mapping; with the line.
    - `config-ignored` (a warning): `--config=FILE` is accepted and never read.

    With a plug-in of vLLM's installed, an unknown flag or name only warns. The keys inside a JSON value are not judged.
    """
    launch = facts.launch
    faults = [*launch.faults]
    # An older snapshot has no `arguments`, and has these among its faults.
    if launch.arguments_checked and launch.arguments is not None and not any(fault.certain for fault in faults):
        faults += [*conflicts(facts), *_unknown_names(facts), *_missing_files(facts)]
    yield from filter(None, (_finding(facts, fault) for fault in faults))
    yield from _ray_is_missing(facts)
    if launch.kind == "client":
        yield passed("This launch starts no engine, so its arguments are not judged.")
    elif not faults and not given_launch(facts).arguments_checked:
        raise Skip("The flags of this entry point could not be read from vLLM's source.")
    else:
        yield passed("This vLLM takes these arguments.")


def _finding(facts: Snapshot, fault: ArgumentFault) -> Finding | None:
    config, support = config_if_known(facts), support_if_known(facts)
    if fault.needs_encoder and config and not (config.multimodal or support.multimodal):
        return None
    doubts = ["It matters only for a multimodal model."] if fault.needs_encoder and config is None else []
    if support.plugins and fault.code in _EXTENSIBLE:
        doubts.append(f"It works only if a plug-in adds it ({', '.join(support.plugins)}).")
    return problem(
        fault.code,
        f"{fault.place}: {fault.detail}" if fault.place else fault.detail,
        certain=fault.certain and not doubts,
        scope="launch",
        evidence=doubts,
        fixes=[Fix(fault.advice, fault.instead)],
    )


def _unknown_names(facts: Snapshot) -> Iterator[ArgumentFault]:
    launch = facts.launch
    backends = {"attention_backend": launch.attention_backend, "mm_encoder_attn_backend": launch.encoder_backend}
    given = {**(launch.arguments or {}), **launch.settings._asdict(), **backends}
    given["load_format"] = launch.settings.load_format.lower()
    for field, names in launch.choices.items():
        flag, value = flag_of(field), str(given.get(field) or "")
        is_heard = flag in facts.source.flags if field in backends else (field, value.lower()) != _NO_PARSER
        if is_heard and value and names and value not in names:
            near = nearest(value, names)
            detail = f"This vLLM has no {flag} '{value[:40]}'" + (f"; did you mean {near}?" if near else ".")
            advice, needs_encoder = f"Name one of {', '.join(sorted(names))}.", field == "mm_encoder_attn_backend"
            yield ArgumentFault("unknown-name", detail, advice, near and f"{flag} {near}", needs_encoder=needs_encoder)


def _missing_files(facts: Snapshot) -> Iterator[ArgumentFault]:
    for field, path in facts.launch.missing_files.items():
        detail = f"The {flag_of(field)} file {path} does not exist."
        yield ArgumentFault("bad-value", detail, "Correct the path, or mount the file.")


def _ray_is_missing(facts: Snapshot) -> Findings:
    if facts.launch.arguments_checked and placed_by(facts.launch) == "Ray" and "ray" not in facts.interpreter.packages:
        fix = Fix("Install it, in the version that the cluster runs.", pip_install(facts, "ray"))
        yield fail("ray-missing", "The launch asks for Ray, which is not installed.", scope="install", fixes=[fix])

"""From a command or a script's arguments to the `launch` fact."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...base.knowledge import known
from ...base.named_secrets import without_inner_secrets
from ...base.spelling import meant, nearest
from ...contract import if_known
from ...facts import ArgumentFault, Launch, flag_of
from ...formats.python_source import field_names
from ..context import Context, Subject
from ..source.signs import Signs
from .arguments import Arguments
from .command import Command
from .fields import Fields
from .flags import FlagTable
from .kept import with_arguments
from .names import choices, missing_files
from .python import launch_python
from .settings import as_data, has_free_names, read_launch, stated
from .values import Refused, convert

# With these the server has no port, or binds it by other code.
_WITHOUT_PORT = ("headless", "uds", "grpc", "data_parallel_multi_port_external_lb")
_MAX_INNER_FAULTS = 12
_KEYWORD_SIGNS = ("engine-fields", "async-engine-fields", "llm-keywords")


def read(context: Context) -> Launch:
    command = context.subject.command
    if command and command.kind == "elsewhere":
        return Launch(kind="elsewhere", program=command.name)
    launch = context.once(_parsed)[0]
    if command and not context.subject.python:
        return launch._replace(may_have_own_vllm=not if_known(lambda: launch_python(command).certain))
    return launch


def given_value(context: Context, name: str) -> object:
    """An engine argument as the launch has it, which may be a secret."""
    return given_values(context).get(name)


def given_values(context: Context) -> Mapping[str, Any]:
    return context.once(_parsed)[1]


def _parsed(context: Context) -> tuple[Launch, Mapping[str, Any]]:
    return read_with(context.subject, if_known(lambda: context.vllm_signs))


def read_without_source(subject: Subject) -> Launch:
    """For saved facts, whose vLLM is not here."""
    launch = read_with(subject, None)[0]
    return launch._replace(may_have_own_vllm=launch.kind == "unknown")


def read_with(subject: Subject, signs: Signs | None) -> tuple[Launch, Mapping[str, Any]]:
    command, table = subject.command, FlagTable(signs)
    if command is None:
        given = subject.engine_args or {}
        values = {name: without_inner_secrets(each) if type(each) is str else each for name, each in given.items()}
        launch = read_launch(values)._replace(kind="script", arguments_checked=table.complete)
        faults = [*_unknown_keywords(values, signs)] if signs and table.complete and has_free_names(given) else []
    elif command.kind != "command":
        faults = [*_unknown_subcommand(command, signs)] if signs and command.kind == "unknown" else []
        return Launch(kind=command.kind, program=command.name, faults=tuple(faults)), {}
    else:
        arguments = Arguments(command, table)
        values, faults = arguments.values, [*arguments.faults, *(_missing_module(command, signs) if signs else ())]
        # Without its --config we know no more of the launch than of a wrapper script.
        launch = read_launch(values)._replace(kind="command") if arguments.trusted else Launch(kind="unknown")
        launch = launch._replace(
            program=command.name,
            arguments_checked=command.server and table.complete,
            listens=command.server and not any(map(values.get, _WITHOUT_PORT)) and values.get("api_server_count") != 0,
        )
    if launch.given and (table.complete or command is None):
        launch = with_arguments(launch, values, subject.kept_flags)
    if signs and launch.arguments_checked:
        missing = missing_files(values, signs.tree.folder, command.cwd) if command else {}
        inner_faults, inner_unjudged = _inside_values(values, signs, is_command=command is not None)
        rare = (name for name in stated(subject.engine_args or values) if name not in known("launch")["judged"])
        unjudged = [flag_of(name) for name in rare if re.fullmatch(r"[a-z]\w{0,60}", str(name))]
        unjudged += [path for path in inner_unjudged if path.partition(".")[0] not in unjudged]
        launch = launch._replace(
            choices=choices(values, launch, signs), missing_files=missing, unjudged=tuple(unjudged)
        )
        faults += inner_faults
    return launch._replace(faults=tuple(faults)), values


def _inside_values(values: Mapping[str, Any], signs: Signs, is_command: bool) -> tuple[list[ArgumentFault], list[str]]:
    """The faults, and what is not judged. Most launches have no such value, and load neither reader."""
    faults: list[ArgumentFault] = []
    if is_command and values.get("lora_modules"):
        from .lora_modules import refused_items

        faults += refused_items(values["lora_modules"])
    data = {name: as_data(value) if str(name).endswith("_config") else value for name, value in values.items()}
    fields = [name for name, value in data.items() if str(name).isidentifier() and isinstance(value, dict) and value]
    if not fields:
        return faults, []
    from .json_keys import JsonKeys

    keys = JsonKeys(signs)
    for field in fields:
        keys.judge(field, data, is_command)
    return [*faults, *keys.faults[:_MAX_INNER_FAULTS]], keys.unjudged


def _unknown_subcommand(command: Command, signs: Signs) -> Iterator[ArgumentFault]:
    names = sorted(set(signs.found("subcommands"))) if command.entry else []
    if "serve" not in names or command.entry in names:
        return
    near = nearest(command.entry, names)
    shown = f"no subcommand '{command.entry}'" if re.fullmatch(r"[a-z-]{1,20}", command.entry) else "no such subcommand"
    detail = f"vllm has {shown}" + (f"; did you mean {near}?" if near else ".")
    yield ArgumentFault(
        "unknown-subcommand", detail, f"Start with one of {', '.join(names)}.", f"vllm {near or 'serve'}"
    )


def _missing_module(command: Command, signs: Signs) -> Iterator[ArgumentFault]:
    path = command.entry.removeprefix("vllm.").replace(".", "/")
    is_missing = "." in command.entry and not signs.tree.read(f"{path}.py", f"{path}/__main__.py")
    if is_missing and signs.tree.read("entrypoints/cli/main.py"):
        yield ArgumentFault(
            "unknown-subcommand", f"This vLLM has no {command.entry}.", "Use its command.", "vllm serve"
        )


def _unknown_keywords(values: Mapping[str, Any], signs: Signs) -> Iterator[ArgumentFault]:
    engine, llm = signs.peek("engine-fields").source, signs.peek("llm-keywords")
    names = [*field_names(engine, "EngineArgs"), *field_names(engine, "AsyncEngineArgs"), *llm.matches]
    for keyword in map(str, values):
        # LLM() pops a few retired keywords by name.
        if keyword not in names and f'"{keyword}"' not in llm.source and all([*map(signs.found, _KEYWORD_SIGNS)]):
            near = meant(keyword, names)
            detail = f"This vLLM has no engine argument '{keyword[:60]}'" + (f"; did you mean {near}?" if near else ".")
            yield ArgumentFault("unknown-flag", detail, "Spell it as vLLM does." if near else "Remove it.", near)
    for keyword, owner in (
        ("gpu_memory_utilization", "CacheConfig"),
        ("dtype", "ModelConfig"),
        ("kv_cache_dtype", "CacheConfig"),
    ):
        if isinstance(values.get(keyword), str | int | float):
            takes = Fields(signs).of_class(owner, keyword.removeprefix("kv_"))
            try:
                convert(str(values[keyword]), takes)
            except Refused as expected:
                yield ArgumentFault("bad-value", f"{keyword} takes {expected}.", "Correct the value.")

"""From a command or a script's arguments to the `launch` fact."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import if_known
from ...facts import ArgumentFault, Launch
from ...formats.python_source import class_fields, definition
from ...spelling import nearest
from ..context import Context, Subject
from ..source_tree import ENGINE_ARGUMENTS, SourceTree
from .arguments import Arguments
from .command import Command
from .conflicts import conflicts
from .fields import Fields
from .flags import FlagTable
from .names import unknown_names
from .python import launch_python
from .settings import as_data, has_free_names, read_launch
from .values import Refused, convert

# With these the server has no port, or binds it by other code.
_WITHOUT_PORT = ("headless", "uds", "grpc", "data_parallel_multi_port_external_lb")


def read(context: Context) -> Launch:
    command = context.subject.command
    if command and command.kind == "elsewhere":
        return Launch(kind="elsewhere", program=command.name)
    launch, values = read_with(context.subject, if_known(lambda: context.vllm_source))
    context.private |= {"hf_overrides": as_data(values.get("hf_overrides")), "hf_token": values.get("hf_token")}
    if command and not context.subject.python:
        return launch._replace(may_have_own_vllm=not if_known(lambda: launch_python(command).certain))
    return launch


def read_without_source(subject: Subject) -> Launch:
    """For saved facts, whose vLLM is not here."""
    launch = read_with(subject, None)[0]
    return launch._replace(may_have_own_vllm=launch.kind == "unknown")


def read_with(subject: Subject, tree: SourceTree | None) -> tuple[Launch, Mapping[str, Any]]:
    command, table = subject.command, FlagTable(tree)
    if command is None:
        values = subject.engine_args or {}
        launch = read_launch(values)._replace(kind="script", arguments_checked=table.complete)
        faults = [*_unknown_keywords(values, tree)] if tree and table.complete else []
    elif command.kind != "command":
        faults = [*_unknown_subcommand(command, tree)] if tree and command.kind == "unknown" else []
        return Launch(kind=command.kind, program=command.name, faults=tuple(faults)), {}
    else:
        arguments = Arguments(command, table)
        values, faults = arguments.values, [*arguments.faults, *(_missing_module(command, tree) if tree else ())]
        # Without its --config we know no more of the launch than of a wrapper script.
        launch = read_launch(values)._replace(kind="command") if arguments.trusted else Launch(kind="unknown")
        launch = launch._replace(
            program=command.name,
            arguments_checked=command.server and table.complete,
            remarks=tuple(arguments.remarks),
            listens=command.server and not any(map(values.get, _WITHOUT_PORT)) and values.get("api_server_count") != 0,
        )
    if tree and launch.arguments_checked and not any(fault.certain for fault in faults):
        faults += conflicts(values, launch.settings, tree)
        faults += unknown_names(values, launch, tree, command.cwd if command else "")
    return launch._replace(faults=tuple(faults)), values


def _unknown_subcommand(command: Command, tree: SourceTree) -> Iterator[ArgumentFault]:
    sources = (tree.read(name) for name in (*tree.modules("entrypoints/cli"), "entrypoints/cli/benchmark/main.py"))
    names = sorted({name for source in sources for name in re.findall(r'\bname = "([\w-]+)"', source)})
    if not command.entry or "serve" not in names or command.entry in names:
        return
    near = nearest(command.entry, names)
    shown = f"no subcommand '{command.entry}'" if re.fullmatch(r"[a-z-]{1,20}", command.entry) else "no such subcommand"
    detail = f"vllm has {shown}" + (f"; did you mean {near}?" if near else ".")
    yield ArgumentFault(
        "unknown-subcommand", detail, f"Start with one of {', '.join(names)}.", f"vllm {near or 'serve'}"
    )


def _missing_module(command: Command, tree: SourceTree) -> Iterator[ArgumentFault]:
    path = command.entry.removeprefix("vllm.").replace(".", "/")
    is_missing = "." in command.entry and not tree.read(f"{path}.py", f"{path}/__main__.py")
    if is_missing and tree.read("entrypoints/cli/main.py"):
        yield ArgumentFault(
            "unknown-subcommand", f"This vLLM has no {command.entry}.", "Use its command.", "vllm serve"
        )


def _unknown_keywords(values: Mapping[str, Any], tree: SourceTree) -> Iterator[ArgumentFault]:
    engine, llm = tree.read(ENGINE_ARGUMENTS), definition(tree.read("entrypoints/llm.py"), "__init__")
    fields = class_fields(engine, "EngineArgs") + class_fields(engine, "AsyncEngineArgs")
    names = re.findall(r"\n {4,8}(\w+): ", fields + llm)
    if not has_free_names(values) or "tensor_parallel_size" not in names or not llm:
        return
    for keyword in map(str, values):
        # LLM() pops a few retired keywords by name.
        if keyword not in names and f'"{keyword}"' not in llm:
            near = nearest(keyword, names)
            detail = f"This vLLM has no engine argument '{keyword[:60]}'" + (f"; did you mean {near}?" if near else ".")
            yield ArgumentFault("unknown-flag", detail, "Spell it as vLLM does." if near else "Remove it.", near)
    for keyword, owner in (
        ("gpu_memory_utilization", "CacheConfig"),
        ("dtype", "ModelConfig"),
        ("kv_cache_dtype", "CacheConfig"),
    ):
        if isinstance(values.get(keyword), str | int | float):
            takes = Fields(tree).of_class(owner, keyword.removeprefix("kv_"))
            try:
                convert(str(values[keyword]), takes)
            except Refused as expected:
                yield ArgumentFault("bad-value", f"{keyword} takes {expected}.", "Correct the value.")

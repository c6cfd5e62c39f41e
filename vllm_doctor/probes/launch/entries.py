"""The ways into vLLM that a launch may name: subcommands, modules, and the keywords of LLM()."""

import functools
import re
from collections.abc import Iterator

from ...base.spelling import nearest
from ...facts import ArgumentFault
from ...formats.python_source import field_names
from ..source.signs import Signs, Table
from .command import ENGINE_MODULES, Command


class Modules(Table[bool]):
    """Whether this vLLM has each."""

    topic, kind = "modules", bool

    def read_names(self) -> tuple[str, ...]:
        return ENGINE_MODULES

    def read(self, name: str) -> bool:
        path, tree = name.removeprefix("vllm.").replace(".", "/"), self.signs.tree
        return bool(tree.read(f"{path}.py", f"{path}/__main__.py")) or not tree.read("entrypoints/cli/main.py")


class Keywords(Table[bool]):
    """Each is true if it is declared. LLM() also pops a few retired ones by name."""

    topic, kind = "keywords", bool

    @functools.cached_property
    def _declared(self) -> list[str]:
        engine, own = self.signs.text_of("engine-fields"), self.signs.peek("llm-keywords").matches
        return [*field_names(engine, "EngineArgs"), *field_names(engine, "AsyncEngineArgs"), *own]

    def read_names(self) -> list[str]:
        return [*self._declared, *re.findall(r'"(\w+)"', self.signs.text_of("llm-keywords"))]

    def read(self, name: str) -> bool:
        return name in self._declared


def unknown_subcommand(command: Command, signs: Signs) -> Iterator[ArgumentFault]:
    names = sorted(set(signs.found("subcommands"))) if command.entry else []
    if "serve" not in names or command.entry in names:
        return
    near = nearest(command.entry, names)
    shown = f"no subcommand '{command.entry}'" if re.fullmatch(r"[a-z-]{1,20}", command.entry) else "no such subcommand"
    detail = f"vllm has {shown}" + (f"; did you mean {near}?" if near else ".")
    yield ArgumentFault(
        "unknown-subcommand", detail, f"Start with one of {', '.join(names)}.", f"vllm {near or 'serve'}"
    )


def missing_module(command: Command, signs: Signs) -> Iterator[ArgumentFault]:
    if not signs.table_of(Modules).get(command.entry, True):
        yield ArgumentFault(
            "unknown-subcommand",
            f"This vLLM has no {command.entry}.",
            "Start the server with the vllm command.",
            "vllm serve",
        )

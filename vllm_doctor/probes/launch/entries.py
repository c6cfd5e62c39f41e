"""The ways into vLLM that a launch may name: subcommands, modules, and the keywords of LLM()."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...base.spelling import meant, nearest
from ...facts import ArgumentFault, flag_of
from ...formats.python_source import field_names
from ..source.signs import Signs, Table
from .command import ENGINE_MODULES, Command
from .declarations import DeclaredFlags
from .values import Refused, convert

_KEYWORD_SIGNS = ("engine-fields", "async-engine-fields", "llm-keywords")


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
        engine, own = self.signs.peek("engine-fields").source, self.signs.peek("llm-keywords").matches
        return [*field_names(engine, "EngineArgs"), *field_names(engine, "AsyncEngineArgs"), *own]

    def read_names(self) -> list[str]:
        return [*self._declared, *re.findall(r'"(\w+)"', self.signs.peek("llm-keywords").source)]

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
            "unknown-subcommand", f"This vLLM has no {command.entry}.", "Use its command.", "vllm serve"
        )


def unknown_keywords(values: Mapping[str, Any], signs: Signs) -> Iterator[ArgumentFault]:
    names = signs.table_of(Keywords)
    for keyword in map(str, values):
        if keyword not in names and all([*map(signs.found, _KEYWORD_SIGNS)]):
            near = meant(keyword, filter(names.get, names))
            detail = f"This vLLM has no engine argument '{keyword[:60]}'" + (f"; did you mean {near}?" if near else ".")
            yield ArgumentFault("unknown-flag", detail, "Spell it as vLLM does." if near else "Remove it.", near)
    for keyword in ("gpu_memory_utilization", "dtype", "kv_cache_dtype"):
        flag = signs.table_of(DeclaredFlags).get(flag_of(keyword)) if keyword in values else None
        if flag and isinstance(values[keyword], str | int | float):
            try:
                convert(str(values[keyword]), flag.takes)
            except Refused as expected:
                yield ArgumentFault("bad-value", f"{keyword} takes {expected}.", "Correct the value.")

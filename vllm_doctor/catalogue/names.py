"""checks/names.json: which releases have a module, and which take an engine keyword."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

from ..base import versions
from ..base.differences import accumulated
from ..base.knowledge import read_data
from ..base.records import Record

FILE = "names.json"
CLASSES = ("LLM", "EngineArgs", "AsyncEngineArgs")


class Releases(Record):
    """Some of the catalogue's releases, the oldest first."""

    versions: tuple[str, ...]

    @property
    def specifier(self) -> str:
        """For an installer, such as `>=0.9.0,<=0.11.2`. It is open where the catalogue ends, and empty for none."""
        if not self.versions:
            return ""
        every, first, last = [*names_by_release()], self.versions[0], self.versions[-1]
        gaps = (each for each in every[every.index(first) : every.index(last)] if each not in self.versions)
        bounds = [f">={first}"] * (first != every[0]) + [f"<={last}"] * (last != every[-1])
        return ",".join([*bounds, *(f"!={each}" for each in gaps)])

    @property
    def words(self) -> str:
        """Such as "0.9.0 to 0.11.2" or "0.20.0 and later"."""
        every = [*names_by_release()]
        runs = ([*run] for is_in, run in itertools.groupby(every, self.versions.__contains__) if is_in)
        return " and ".join(
            f"{run[0]} and later" if run[-1] == every[-1] else " to ".join(dict.fromkeys((run[0], run[-1])))
            for run in runs
        )

    def nearest(self, installed: str | None) -> str | None:
        """The last one up to the installed release, or else the first after it. For no version, the newest."""
        earlier = [each for each in self.versions if versions.within(installed, f">={each}") is not False]
        return earlier[-1] if earlier else next(iter(self.versions), None)


def with_module(name: str) -> Releases:
    """`name` is that of a module, an extension or a package, such as `vllm.worker.worker`."""

    def has_it(names: dict[str, Any]) -> bool:
        tree: Any = names["modules"]
        return all((tree := tree.get(part)) is not None for part in name.split("."))

    return _those(has_it)


def modules_ending_in(end: str) -> list[str]:
    """Of any release. `end` is such as `fused_moe.layer`."""
    return [name for name in _every_module() if name.endswith(f".{end}")]


@functools.cache
def _every_module() -> list[str]:
    def names_in(tree: dict[str, Any], start: str) -> Iterator[str]:
        for name, inner in tree.items():
            yield from names_in(inner, f"{start}{name}.") if inner else [start + name]

    return [*dict.fromkeys(name for names in names_by_release().values() for name in names_in(names["modules"], ""))]


def with_keyword(name: str, of: str = "LLM") -> Releases:
    """`of` is one of `CLASSES`."""
    return _those(lambda names: name in names[of])


@functools.cache
def names_by_release() -> dict[str, dict[str, Any]]:
    """Each has a tree of `modules`, and the keywords of each class. A line of the file holds only the changes."""
    return accumulated(json.loads(read_data(FILE)))


def _those(holds: Callable[[dict[str, Any]], bool]) -> Releases:
    return Releases(tuple(version for version, names in names_by_release().items() if holds(names)))

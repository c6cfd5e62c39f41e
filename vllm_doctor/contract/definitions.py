"""The decorators that turn functions into checks and probes, ours and a plug-in's alike."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from .findings import Finding
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .probes.context import Context

CheckFunction = Callable[[Snapshot], Iterable[Finding]]
ProbeFunction = Callable[["Context"], object]


class Check(NamedTuple):
    id: str
    function: CheckFunction
    needs: tuple[str, ...]
    after: tuple[str, ...]

    @property
    def area(self) -> str:
        return self.id.partition(".")[0]


class Probe(NamedTuple):
    name: str
    function: ProbeFunction


def check(check_id: str, *, needs: Iterable[str] = (), after: Iterable[str] = ()) -> Callable[[CheckFunction], Check]:
    """Define a check; the function's docstring is its manual.

    `needs` names the probes to run for it, beyond those that always run. It skips if a check in `after` fails.
    """
    if not re.fullmatch(r"[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*", check_id):
        raise ValueError(f"a check's id has the form area.name, in lower case; got {check_id!r}")
    return lambda function: Check(check_id, function, _names(needs), _names(after))


def probe(name: str) -> Callable[[ProbeFunction], Probe]:
    """Define a probe: the function's return value becomes the fact of this name."""
    return lambda function: Probe(name, function)


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)

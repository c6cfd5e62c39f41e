"""Errors that no signature knows, and whose kind states their cause."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..base.knowledge import known
from ..base.records import Record, replace
from ..contract import Result
from ..contract.results import Scope, Status
from .clues import Clues
from .readers import bugs, config, crashes, imports, interfaces, refusals, tensors
from .remedies import filled, fixes_for

# One that returns None passes the error on to the next kind.
_READERS: dict[str, Callable[[Clues, Result], Result | None]] = {
    "attribute": interfaces.read_attribute,
    "call": interfaces.read_call,
    "name": interfaces.read_name,
    "bug": bugs.read,
    "config": config.read,
    "crash": crashes.read,
    "importing": imports.read_failed,
    "refusal": refusals.read,
    "tensor": tensors.read,
}


class Kind(Record):
    """docs/contributing.md describes each field."""

    check: str
    code: str
    says: str = ""
    where: str = ""
    under: str = ""
    unless: str | None = None
    given: str | None = None
    scope: Scope = "launch"
    summary: str | Sequence[str] = ""
    fixes: Sequence[Mapping[str, Any]] = ()
    reader: str | None = None


@functools.cache
def kinds() -> list[Kind]:
    return [Kind(**entry) for entry in known("logs/kinds")["kind"]]


def by_kind(clues: Clues, status: Status = "fail") -> Result | None:
    if clues.is_relayed:
        clues = clues._replace(frames=(), is_raised=False)
    result = next(filter(None, (_as_kind(kind, clues, status) for kind in kinds())), None)
    # Whoever is at fault, the launch may do without the feature that led there.
    return result and replace(result, fixes=(*result.fixes, *fixes_for([{"use": "feature-off"}], clues)))


def _as_kind(kind: Kind, clues: Clues, status: Status) -> Result | None:
    match = re.search(kind.says, clues.errors, re.M | re.A)
    if match is None or kind.given not in (None, *clues.values) or not re.search(kind.where, clues.place):
        return None
    if not re.search(kind.under, "\n".join(clues.frames), re.M) or (
        kind.unless and re.search(kind.unless, clues.errors)
    ):
        return None
    clues = clues._replace(values={**clues.values, **{key: text for key, text in match.groupdict().items() if text}})
    summary = next(filled([kind.summary] if isinstance(kind.summary, str) else kind.summary, clues.values))
    fixes = tuple(fixes_for(kind.fixes, clues))
    result = Result(id=kind.check, status=status, code=kind.code, scope=kind.scope, summary=summary, fixes=fixes)
    return _READERS[kind.reader](clues, result) if kind.reader else result

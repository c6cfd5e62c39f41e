"""Whether a version meets a requirement. Plain ones are compared here, as importing packaging is slow."""

import operator
import re
from collections.abc import Mapping

from . import versions

_CLAUSE = re.compile(r" *(==|>=|<=|<|>|!=) *(\d+(?:\.\d+)*)(\.\*)? *")
_COMPARISONS = {
    "==": operator.eq,
    ">=": operator.ge,
    "<=": operator.le,
    "<": operator.lt,
    ">": operator.gt,
    "!=": operator.ne,
}


def plainly_meets(version: str, wanted: str) -> bool | None:
    """None for anything but plain numbers."""
    release = version.partition("+")[0].partition(".post")[0]
    clauses = [_CLAUSE.fullmatch(clause) for clause in wanted.split(",") if clause]
    if not release.replace(".", "").isdecimal() or not all(clauses) or ".." in release:
        return None
    has = [*map(int, release.strip(".").split(".")), *[0] * 6]
    for clause in filter(None, clauses):
        bound = [*map(int, clause[2].split("."))]
        width = len(bound) if clause[3] else 6
        if not _COMPARISONS[clause[1]](has[:width], [*bound, *[0] * 6][:width]):
            return False
    return True


def meets(version: str, wanted: str) -> bool:
    """What cannot be parsed is given the benefit of the doubt."""
    return (
        wanted == f"=={version}"
        or bool(plainly_meets(version, wanted))
        or versions.within(version, wanted) is not False
    )


def is_too_new(version: str, wanted: str) -> bool:
    """For a version that does not meet the requirement: whether it meets each of its floors."""
    clauses = (re.sub(r"^(==|~=)", ">=", each.strip()).removesuffix(".*") for each in wanted.split(","))
    return meets(version, ",".join(each.partition("+")[0] for each in clauses if each.startswith(">")))


def are_installed(wanted: Mapping[str, str], installed: Mapping[str, str]) -> bool:
    """Whether each package is there, in a version that is sure to be within its bounds."""

    def holds(version: str, bounds: str) -> bool:
        plain = plainly_meets(version, bounds)
        return bool(versions.within(version, bounds) if plain is None else plain)

    return all(name in installed and holds(installed[name], bounds) for name, bounds in wanted.items())

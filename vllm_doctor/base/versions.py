"""Versions: mostly two-part ones, as CUDA, PTX and compute capabilities have them."""

import functools
import re
from operator import eq, ge, gt, le, lt, ne

Version = tuple[int, int]

_PLAIN = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9}){0,4})(?:\.post([0-9]{1,9}))?(?:\+[a-z0-9]+)?")
_COMPARISONS = {"<": lt, "<=": le, "==": eq, "!=": ne, ">=": ge, ">": gt}


def parse(text: str | None) -> Version | None:
    """The leading `major.minor` of a version."""
    match = re.match(r"(\d{1,6})\.(\d{1,6})", text or "")
    return (int(match[1]), int(match[2])) if match else None


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def sm(capability: Version) -> str:
    return f"sm_{capability[0]}{capability[1]}"


def machine_family(machine: str) -> str:
    """One name for what each OS calls differently."""
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine.lower(), machine.lower())


def from_cuda_number(number: int) -> Version:
    """12080 is CUDA 12.8."""
    return number // 1000, number % 1000 // 10


@functools.lru_cache(1024)
def within(version: str | None, bounds: str) -> bool | None:
    """Whether a package's version meets a specifier; None if it is no version."""
    answers = [_meets_plainly(version or "", clause.strip()) for clause in (bounds or ">=0").split(",")]
    if None not in answers:
        return all(answers)
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version as Release

    try:
        return SpecifierSet(bounds).contains(Release(version or ""), prereleases=True)
    except ValueError:
        return None


def _meets_plainly(version: str, clause: str) -> bool | None:
    """For the usual forms, as importing packaging takes a tenth of a run. None for any other, such as a pre-release."""
    have = _PLAIN.fullmatch(version)
    if have and (series := re.fullmatch(r"([=!]=)([0-9]{1,9}(?:\.[0-9]{1,9}){0,4})\.\*", clause)):
        numbers = [*map(int, series[2].split("."))]
        return (_in_order(have)[: len(numbers)] == numbers) == (series[1] == "==")
    sign = clause[:2].rstrip("0123456789")
    want = _PLAIN.fullmatch(clause[len(sign) :]) if sign in _COMPARISONS and "+" not in clause else None
    if not have or not want or (sign == ">" and have[2]):  # 1.0.post1 does not meet >1.0.
        return None
    return bool(_COMPARISONS[sign](_in_order(have), _in_order(want)))


def _in_order(version: re.Match[str]) -> list[int]:
    return [*map(int, f"{version[1]}.0.0.0.0".split(".")[:5]), int(version[2] or -1)]

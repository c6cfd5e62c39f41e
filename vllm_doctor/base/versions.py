"""Versions: mostly two-part ones, as CUDA, PTX and compute capabilities have them."""

import re

Version = tuple[int, int]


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


def within(version: str | None, bounds: str) -> bool | None:
    """Whether a package's version meets a specifier; None if it is no version."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version as Release

    try:
        return SpecifierSet(bounds).contains(Release(version or ""), prereleases=True)
    except ValueError:
        return None

"""How GPUs, PTX versions, CUDA releases and driver branches belong together."""

from ..base import versions
from ..base.knowledge import known
from ..facts import Version

_PTX_TO_CUDA_MAJOR = 4


def cuda_for_ptx(isa: Version) -> Version:
    exception = known("driver")["ptx_exceptions"].get(versions.dotted(isa))
    return versions.parse(exception) or (isa[0] + _PTX_TO_CUDA_MAJOR, isa[1])


def driver_for(cuda: Version) -> str:
    """Words for the oldest driver that has this CUDA release."""
    branch = known("driver")["branches"].get(versions.dotted(cuda))
    release = f"CUDA {versions.dotted(cuda)}"
    return f"{branch} or later ({release})" if branch else f"one with {release} or later"


def branch_of(driver_version: str | None) -> int | None:
    version = versions.parse(f"{driver_version}.0")
    return version and version[0]


def cuda_of(driver_version: str | None) -> Version | None:
    """The newest CUDA release that a driver is known to have."""
    branch = branch_of(driver_version) or 0
    releases = (versions.parse(cuda) for cuda, first in known("driver")["branches"].items() if first <= branch)
    return max(filter(None, releases), default=None)


def is_beyond_table(driver_version: str | None) -> bool:
    """Whether it may have a later CUDA release than `cuda_of` knows. Branches go up in fives."""
    return bool((branch_of(driver_version) or 0) >= max(known("driver")["branches"].values()) + 5)


def first_toolkit(gpu: Version) -> Version | None:
    return versions.parse(known("toolchain")["first_toolkit"].get(versions.dotted(gpu)))

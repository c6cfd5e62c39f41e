"""The GPUs that the engine will see and use."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .. import versions
from ..errors import ProbeBroke, Skip
from ..facts import Version
from ..snapshot import Snapshot
from .mask import read_mask


class VisibleGpu(NamedTuple):
    """`ordinal` is CUDA's number for it. The launch has a worker on it if it is `used`."""

    ordinal: int
    name: str
    capability: Version
    used: bool
    uuid: str | None = None
    multiprocessors: int | None = None

    def __str__(self) -> str:
        return f"{self.name} ({versions.sm(self.capability)})"


def visible_gpus(facts: Snapshot) -> list[VisibleGpu]:
    """In CUDA's order. Skips the calling check if there are none, or if their capabilities are unknown."""
    driver = facts.driver
    if driver.cuda.status != 0 or driver.cuda.gpus == ():
        raise Skip("CUDA shows no GPU.")
    gpus = driver.cuda.gpus
    if gpus is None or not all(gpu.capability and gpu.name for gpu in gpus):
        mask, listed = read_mask(facts), driver.nvml.gpus or ()
        if listed:
            gpus = tuple(listed[index] for index in mask.indexes) if mask else listed
    visible = [
        VisibleGpu(
            ordinal, gpu.name or "GPU", gpu.capability, ordinal < facts.launch.workers, gpu.uuid, gpu.multiprocessors
        )
        for ordinal, gpu in enumerate(gpus or ())
        if gpu.capability
    ]
    if not visible or len(visible) != len(gpus or ()):
        raise Skip("The driver does not tell the GPUs' compute capability.")
    return visible


def gpus_if_known(facts: Snapshot) -> list[VisibleGpu]:
    """For a check that has a verdict without them too."""
    try:
        return visible_gpus(facts)
    except (Skip, ProbeBroke):
        return []


def one_of_each_kind(gpus: Iterable[VisibleGpu]) -> list[VisibleGpu]:
    """The first GPU of each capability, which is a used one if any is."""
    kinds: dict[Version, VisibleGpu] = {}
    for gpu in gpus:
        kinds.setdefault(gpu.capability, gpu)
    return list(kinds.values())


def counted(names: Iterable[object]) -> str:
    return ", ".join(name if count == 1 else f"{count} x {name}" for name, count in Counter(map(str, names)).items())


def driver_cuda(facts: Snapshot) -> Version:
    if facts.driver.cuda_version is None:
        raise Skip("The driver does not tell its CUDA version.")
    return facts.driver.cuda_version


def driver_words(facts: Snapshot) -> str:
    """Such as `driver 570.133.20 (CUDA 12.8)`."""
    driver = facts.driver
    cuda = f" (CUDA {versions.dotted(driver.cuda_version)})" if driver.cuda_version else ""
    return f"driver {driver.version}{cuda}" if driver.version else f"the driver{cuda}"

"""Flags and variables that steer vLLM round a fault, in the spelling that the installed one knows."""

from ..report import Fix
from ..rules import attention
from ..rules.gpus import VisibleGpu, visible_gpus
from ..rules.mask import VARIABLE as MASK_VARIABLE
from ..snapshot import Snapshot
from .shell import set_variables


def use_triton_attention(facts: Snapshot, text: str = "Use Triton attention, which is compiled on the spot.") -> Fix:
    backend = facts.source.triton_backend
    if "--attention-backend" in facts.source.flags:
        return Fix(text, f"--attention-backend {backend}")
    return Fix(text, set_variables(facts, **{attention.VARIABLE: backend}))


def use_only(facts: Snapshot, keep: list[VisibleGpu]) -> list[Fix]:
    if not keep or len(keep) == len(visible_gpus(facts)):
        return []
    return [Fix(f"Show vLLM only the GPUs that it can use, with {MASK_VARIABLE}.", pin_gpus(facts, keep))]


def pin_gpus(facts: Snapshot, gpus: list[VisibleGpu]) -> str | None:
    """Selects these GPUs by index, as many releases refuse UUIDs, and in PCI order, which NVML has too."""
    listed = [gpu.uuid for gpu in facts.driver.nvml.gpus or ()]
    if not all(gpu.uuid and gpu.uuid in listed for gpu in gpus):
        return None
    indexes = ",".join(str(listed.index(gpu.uuid)) for gpu in gpus)
    return set_variables(facts, CUDA_DEVICE_ORDER="PCI_BUS_ID", **{MASK_VARIABLE: indexes})

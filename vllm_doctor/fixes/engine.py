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
    """Hide the other GPUs. Indexes, as many releases refuse UUIDs; in PCI order, which NVML has too."""
    if not keep or len(keep) == len(visible_gpus(facts)):
        return []
    listed = [gpu.uuid for gpu in facts.driver.nvml.gpus or ()]
    text = "Show vLLM only the GPUs that it can use."
    if not all(gpu.uuid and gpu.uuid in listed for gpu in keep):
        return [Fix(f"{text[:-1]}, with {MASK_VARIABLE}.")]
    indexes = ",".join(str(listed.index(gpu.uuid)) for gpu in keep)
    return [Fix(text, set_variables(facts, CUDA_DEVICE_ORDER="PCI_BUS_ID", **{MASK_VARIABLE: indexes}))]

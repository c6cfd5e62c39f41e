"""The attention back end that a 16-bit text model gets. Sources: platforms/cuda.py and fa_utils.py in vLLM."""

from ..facts import Version
from ..snapshot import Snapshot
from .build import installed_vllm

VARIABLE = "VLLM_ATTENTION_BACKEND"
FLASH_ATTENTION_MIN = (8, 0)
_HOPPER, _BLACKWELL = 9, 10


def chosen_backend(facts: Snapshot) -> str | None:
    """The back end that the user asked for, in a way that this vLLM hears."""
    by_variable = facts.host.variables.get(VARIABLE) if VARIABLE in facts.source.variables else None
    return (facts.launch.attention_backend or by_variable or "").upper().removesuffix("_VLLM_V1") or None


def text_backend(facts: Snapshot, gpu: Version) -> str:
    """`FLASH_ATTN`, `FLASHINFER`, or the name of one that needs neither's code."""
    if chosen := chosen_backend(facts):
        return chosen
    source, has_flashinfer = facts.source, "flashinfer" in facts.interpreter.packages
    is_blackwell = gpu[0] == _BLACKWELL if source.ranks_backends else gpu == (_BLACKWELL, 0)
    if has_flashinfer and source.flashinfer_on_sm100 and is_blackwell:
        return "FLASHINFER"
    if gpu >= FLASH_ATTENTION_MIN:
        return "FLASH_ATTN"
    if has_flashinfer and source.ranks_backends and gpu >= source.flashinfer_min_capability:
        return "FLASHINFER"
    return "OTHER"


def _flash_attention(facts: Snapshot, gpu: Version) -> str | None:
    """The role of the FlashAttention library that vLLM picks. None for FA4, which is compiled at run time."""
    forced = facts.host.variables.get("VLLM_FLASH_ATTN_VERSION", "").strip()
    if forced == "2" and "VLLM_FLASH_ATTN_VERSION" in facts.source.variables:
        return "fa2"
    if gpu[0] == _HOPPER and "_vllm_fa3_C" in installed_vllm(facts).extensions:
        return "fa3"
    return None if gpu[0] == _BLACKWELL and facts.source.fa4_on_sm100 else "fa2"


def text_library(facts: Snapshot, gpu: Version) -> str | None:
    """The role of the library that every text model will call for attention, if it is one of vLLM's."""
    return _flash_attention(facts, gpu) if text_backend(facts, gpu) == "FLASH_ATTN" else None


def encoders_use_fa2(facts: Snapshot, gpu: Version) -> bool:
    if facts.launch.encoder_backend not in (None, "FLASH_ATTN"):
        return False
    return not facts.source.encoder_picks_fa_version or _flash_attention(facts, gpu) == "fa2"

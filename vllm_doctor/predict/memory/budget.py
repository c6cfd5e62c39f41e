"""How much of a GPU vLLM takes. Sources: gpu_worker.py and config/vllm.py in vLLM."""

import math

from ...base.sizes import GIB
from ...contract import Snapshot
from ...facts import Settings
from ..parallel import placed_by

# A worker measures after its CUDA context exists, which takes up to about this much.
CONTEXT_BYTES = GIB // 2


def has_extensible_cache(facts: Snapshot) -> bool:
    settings = facts.launch.settings
    is_sized = settings.kv_cache_memory_bytes is not None or settings.num_gpu_blocks_override is not None
    if not facts.engine.extensible_cache or is_sized or settings.enable_elastic_ep:
        return False
    if settings.enable_extensible_kv_cache is not None:
        return settings.enable_extensible_kv_cache
    return turned_off_by(facts) is None


def turned_off_by(facts: Snapshot) -> str | None:
    """A connector that cannot share an extensible cache."""
    cannot_share = ("LMCacheMP",) if facts.host.has_imex else ("LMCacheMP", "Nixl")
    return next((name for name in connectors(facts.launch.settings) if name.startswith(cannot_share)), None)


def connectors(settings: Settings) -> tuple[str, ...]:
    return (settings.connector, *settings.inner_connectors) if settings.connector else ()


def free_memory_counts(facts: Snapshot) -> bool:
    """Whether what is free now on the first GPUs limits the launch. Windows can page other programs out."""
    is_placed = placed_by(facts.launch) or "VLLM_DP_SIZE" in facts.host.variables
    return not is_placed and not facts.host.wsl and facts.interpreter.platform != "win32"


def utilization(facts: Snapshot) -> float:
    asked = facts.launch.settings.gpu_memory_utilization
    return asked or (1.0 if has_extensible_cache(facts) else facts.engine.memory_utilization)


def reserved(facts: Snapshot, total: int) -> int:
    return math.ceil(total * utilization(facts))

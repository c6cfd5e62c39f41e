"""The memory that vLLM's own code asked for in a rehearsal, carried over to a launch with other flags."""

import math

from ..base.sizes import GIB
from ..contract import Snapshot
from ..facts import Rank, Settings
from .memory import DEFAULT_BATCH, Need
from .rehearsal import rehearsal_if_any

# Repacking quantized weights for their kernels can drop a part of them, and the cache is rounded to blocks.
_SURELY_KEPT = 0.95


def rehearsed_weights(facts: Snapshot, settings: Settings) -> Need | None:
    """On the fullest rank. None also where vLLM quantizes as it loads, which takes real kernels."""
    ranks, config = rehearsal_if_any(facts).ranks, facts.model.config
    if not ranks or (settings.quantization and not (config and config.quantization)):
        return None
    spread = settings.tensor_parallel_size / facts.launch.settings.tensor_parallel_size
    size, offloaded = max(rank.weights_bytes for rank in ranks) / spread, settings.cpu_offload_gb * GIB
    return Need(max(0, size * _SURELY_KEPT - offloaded), max(0, size - offloaded))


def rehearsed_cache(facts: Snapshot, settings: Settings) -> tuple[int, Need] | None:
    """The length of one request, and its cache. None for another split, as the heads may not follow that."""
    ranks = [rank for rank in rehearsal_if_any(facts).ranks if rank.request_bytes is not None]
    if not ranks or settings.tensor_parallel_size != facts.launch.settings.tensor_parallel_size:
        return None
    rank = max(ranks, key=lambda each: each.request_bytes or 0)
    played = rank.tokens or 1
    tokens = played if settings.max_model_len is None else max(1, settings.max_model_len)
    size = rank.request_bytes and rank.request_bytes * _pages(rank, settings, tokens) / _pages(rank, settings, played)
    return tokens, Need((size or 0) * _SURELY_KEPT, size or 0)


def _pages(rank: Rank, settings: Settings, tokens: int) -> int:
    total = 0
    for group in rank.cache:
        held = (
            min(tokens, group.window + (settings.max_num_batched_tokens or DEFAULT_BATCH)) if group.window else tokens
        )
        blocks = 1 if "Mamba" in group.kind else math.ceil(held / group.block_tokens)
        total += group.layers * group.page_bytes * blocks
    return total

"""A launch's memory on the GPU that decides whether it fits."""

from typing import NamedTuple

from ..contract import Skip, Snapshot
from ..facts import Settings
from .gpus import VisibleGpu, used_gpus
from .length import request_length
from .memory import Need, cache_need, free_memory_counts, reserved, weights_need, working_memory
from .rehearsed_memory import rehearsed_cache, rehearsed_weights

_NOTHING = Need(0, 0)


class Plan(NamedTuple):
    """`tokens` is 0 if the cache is not counted. `pool` is a size that the launch sets for it."""

    gpu: VisibleGpu
    total: int
    others: int
    budget: int
    weights: Need
    cache: Need
    tokens: int
    pool: int | None

    @property
    def least(self) -> float:
        return self.weights.least + (self.pool or self.cache.least)

    @property
    def likely(self) -> float:
        return self.weights.likely + (self.pool or self.cache.likely)

    @property
    def spare(self) -> float:
        return self.budget - self.likely - working_memory(self.total, self.weights.likely)

    def alone(self, facts: Snapshot) -> "Plan":
        """With no other process on the GPU."""
        return self._replace(others=0, budget=self.total if self.pool else reserved(facts, self.total))

    @property
    def may_fit(self) -> bool:
        return self.least <= self.budget

    @property
    def fits_well(self) -> bool:
        return self.spare >= 0 and (self.pool is None or self.cache.likely <= self.pool)


def plan_of(facts: Snapshot, settings: Settings) -> Plan:
    """`settings` may differ from the launch's, to try a fix."""
    plans = [_plan(facts, settings, gpu, gpu.memory) for gpu in used_gpus(facts) if gpu.memory]
    if not plans:
        raise Skip("The driver does not tell the memory of a GPU that this launch uses.")
    # A pipeline's stages need not be equal, so only the roomiest GPU proves anything.
    return (min if settings.pipeline_parallel_size == 1 else max)(plans, key=lambda plan: plan.budget)


def _plan(facts: Snapshot, settings: Settings, gpu: VisibleGpu, total: int) -> Plan:
    config, stored, pool = facts.model.config, facts.model.weights, settings.kv_cache_memory_bytes
    free = gpu.free_memory if gpu.free_memory is not None and free_memory_counts(facts) else total
    tokens = request_length(facts, settings, config) if config and settings.num_gpu_blocks_override is None else None
    cache = cache_need(facts, settings, config, tokens, gpu) if config and tokens else None
    if settings.num_gpu_blocks_override is None:
        tokens, cache = rehearsed_cache(facts, settings) or (tokens, cache)
    weights = rehearsed_weights(facts, settings) or (stored and weights_need(facts, settings, config, stored, gpu))
    return Plan(
        gpu,
        total,
        others=max(0, total - free),
        budget=min(free, total if pool else reserved(facts, total)),
        weights=weights or _NOTHING,
        cache=cache or _NOTHING,
        tokens=tokens if tokens and cache and cache.likely else 0,
        pool=pool or None,
    )

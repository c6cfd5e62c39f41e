"""What a launch needs of one GPU's memory, and what vLLM will take. Sources: gpu_worker.py, kv_cache_utils.py."""

import math
from typing import NamedTuple

from ..base.sizes import GIB
from ..contract import Snapshot
from ..facts import Config, Settings, Weights
from .dtype import BFLOAT16_MIN, resolved_dtype
from .gpus import VisibleGpu
from .model import is_pooling
from .parallel import placed_by

# A worker measures after its CUDA context exists, which takes up to about this much.
CONTEXT_BYTES = GIB // 2
# Of the files whose tensors were not listed, up to this share may be parts that are not loaded.
_UNLISTED_SLACK = 0.15
DEFAULT_BATCH = 2048
_FULL_WIDTH_CACHES = ("auto", "float16", "bfloat16")


class Need(NamedTuple):
    """`least` is a lower bound; `likely` is what we expect."""

    least: float
    likely: float


def has_extensible_cache(facts: Snapshot) -> bool:
    settings = facts.launch.settings
    is_sized = settings.kv_cache_memory_bytes is not None or settings.num_gpu_blocks_override is not None
    return facts.engine.extensible_cache and settings.enable_extensible_kv_cache is not False and not is_sized


def free_memory_counts(facts: Snapshot) -> bool:
    """Whether what is free now on the first GPUs limits the launch. Windows can page other programs out."""
    is_placed = placed_by(facts.launch) or "VLLM_DP_SIZE" in facts.host.variables
    return not is_placed and not facts.host.wsl and facts.interpreter.platform != "win32"


def utilization(facts: Snapshot) -> float:
    asked = facts.launch.settings.gpu_memory_utilization
    return asked or (1.0 if has_extensible_cache(facts) else facts.engine.memory_utilization)


def working_memory(total: int, weights: float) -> float:
    """A guess at activations, CUDA graphs and the context. It only ever leads to a warning."""
    return min(max(1.5 * GIB, 0.05 * total), max(0.25 * GIB, weights))


def weights_need(
    facts: Snapshot, settings: Settings, config: Config | None, weights: Weights, gpu: VisibleGpu | None
) -> Need:
    is_quantized = config is None or config.quantization is not None
    dtype = resolved_dtype(facts, gpu.capability if gpu else BFLOAT16_MIN)
    widening = 2 if dtype == "float32" and not is_quantized else 1
    listed = weights.wide + weights.half + weights.packed
    loaded = (weights.wide / 2 + weights.half) * widening + weights.packed
    # What one stored byte becomes.
    likely_ratio = loaded / listed if listed else widening / (2 if config and config.dtype == "float32" else 1)
    is_sure = bool(listed) or (config is not None and config.dtype is not None and weights.safetensors)
    least_ratio = likely_ratio if is_sure else widening / 2
    head = weights.head * min(likely_ratio, widening)
    least = loaded + weights.unread * least_ratio * (1 - _UNLISTED_SLACK) + (0 if is_pooling(facts) else head)
    likely = loaded + (weights.unread + weights.towers * (not settings.encoders_off)) * likely_ratio + head
    if settings.quantization and not (config and config.quantization):  # vLLM quantizes as it loads.
        share = 0.5 if "8" in settings.quantization else 0.25
        least, likely = least * share, likely * (share + 0.06)
    shares = settings.tensor_parallel_size * settings.pipeline_parallel_size
    if config is None or config.has_experts:  # Replicas share the experts.
        shares *= settings.data_parallel_size * settings.prefill_context_parallel_size
    offloaded = settings.cpu_offload_gb * GIB
    return Need(max(0, least / shares - offloaded), max(0, likely / shares - offloaded))


def cache_need(facts: Snapshot, settings: Settings, config: Config, tokens: int, gpu: VisibleGpu) -> Need | None:
    """For one request. None if the model's layers are not understood."""
    layout = config.cache
    if layout is None or not (layout.latent or config.kv_heads):
        return None
    heads = 1 if layout.latent else max(1, (config.kv_heads or 1) // settings.tensor_parallel_size)
    spread = settings.pipeline_parallel_size * settings.decode_context_parallel_size
    per_token = heads * layout.width / (spread * settings.prefill_context_parallel_size)
    least_bytes, likely_bytes = _element_size(facts, settings, config, gpu)
    window = min(tokens, layout.window or tokens)
    held = min(tokens, window + (settings.max_num_batched_tokens or DEFAULT_BATCH))
    if settings.disable_sliding_window or (settings.disable_hybrid_kv_cache_manager and layout.full_layers):
        held = tokens
    least = (layout.full_layers * tokens + layout.window_layers * window) * per_token * least_bytes
    likely = (layout.full_layers * tokens + layout.window_layers * held) * per_token * likely_bytes
    if is_pooling(facts):  # An encoder keeps no cache, and we cannot tell one for sure.
        is_decoder = any(name.endswith("ForCausalLM") for name in config.architectures)
        return Need(0, likely * is_decoder)
    return Need(least, likely)


def _element_size(facts: Snapshot, settings: Settings, config: Config, gpu: VisibleGpu) -> tuple[float, float]:
    name = settings.kv_cache_dtype
    if name not in _FULL_WIDTH_CACHES:
        return (1, 1) if name.startswith(("fp8", "int8")) else (0.25, 0.5)
    size = 4 if name == "auto" and resolved_dtype(facts, gpu.capability) == "float32" else 2
    # Recent releases take the cache's dtype from such a checkpoint.
    return (0.5, 1) if name == "auto" and config.quantization and config.quantization.quantizes_cache else (size, size)


def reserved(facts: Snapshot, total: int) -> int:
    return math.ceil(total * utilization(facts))

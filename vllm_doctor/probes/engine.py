"""The installed vLLM's defaults and limits for memory, dtype, length and parallelism, read from its source."""

import re

from ..definitions import probe
from ..errors import Skip
from ..facts import Engine
from ..formats.python_source import assignment, bracketed, definition, strings
from .context import Context
from .source_tree import ENGINE_ARGUMENTS, GPU_WORKER, config_files

_WORKER = ("v1/worker/utils.py", GPU_WORKER)
_PARALLEL = ("config/parallel.py", "config.py")
# A test that only some releases make: the files that may hold it, and a piece of its text.
_REFUSALS = {
    "free-memory": (_WORKER, "Free memory on device"),
    "gpu-count": (_PARALLEL, "available GPUs"),
    "expert-parallel": (config_files("model"), "_verify_with_expert_parallelism"),
    "decode-context": (config_files("model"), "max_dcp_size"),
    "external-dense": ((ENGINE_ARGUMENTS,), "Non-MoE models do not support external data parallel"),
    "shm-space": (("distributed/device_communicators/shm_broadcast.py",), "Insufficient space in"),
    "triton-fp8-cache": (("v1/attention/backends/triton_attn.py",), "FP8 KV cache is not supported by the Triton"),
}


@probe("engine")
def engine(context: Context) -> Engine:
    tree = context.vllm_source
    model, cache = tree.config("model"), tree.config("cache")
    if not model:
        raise Skip("This vLLM's configuration classes could not be read.")
    share = re.search(r"(?:UTILIZATION|utilization): [\w\[\]]+ = (?:Field\(default=)?(0\.\d+)", cache)
    swap = "0.7 * total_cpu_memory" in cache and re.search(r"swap_space: float = (?:Field\(default=)?(\d+)", cache)
    length = definition(model, "_get_and_verify_max_len")
    names = length if "possible_keys" in length else tree.read("transformers_utils/model_arch_config_convertor.py")
    return Engine(
        memory_utilization=float(share[1]) if share else Engine().memory_utilization,
        extensible_cache="enable_extensible_kv_cache" in cache,
        dtype_falls_back="current_platform.supported_dtypes" in model,
        no_float16=tuple(re.findall(r'"(\w+)":', assignment(model, "_FLOAT16_NOT_SUPPORTED_MODELS"))),
        length_names=_listed_after(names, "possible_keys = "),
        unscaled_ropes=_listed_after(length, "rope_type not in "),
        yarn_scales_original='rope_type == "yarn"' in length,
        longrope_defaults_short='== "longrope"' in length,
        swap_space=float(swap[1]) if swap else None,
        refusals=tuple(name for name, (files, text) in _REFUSALS.items() if any(text in tree.read(f) for f in files)),
    )


def _listed_after(source: str, lead: str) -> tuple[str, ...]:
    start = source.find(lead)
    return tuple(strings(bracketed(source, start))) if start >= 0 else ()

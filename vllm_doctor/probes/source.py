"""How the installed vLLM behaves, read from its source so that it holds for forks and nightlies too."""

import re
from collections.abc import Callable
from typing import Literal

from ..definitions import probe
from ..facts import Source, Version
from ..formats.python_source import definition
from .context import Context
from .host import ALLOWED_VARIABLES
from .source_tree import ENGINE_ARGUMENTS, GPU_WORKER

_Reader = Callable[[str], str]

_FLAGS = ("--attention-backend", "--mm-encoder-attn-backend")
_SPAWN_TRIGGERS = {
    "torch-cuda": "cuda_is_initialized(",
    "ray-actor": "is_in_ray_actor(",
    "wsl": "in_wsl(",
    "numa-bind": "--numa-bind",
    "bad-fork": "in_bad_fork(",
}
_SAMPLER_FALLBACKS = {"no-tools": "has_flashinfer()", "cuda-floor": "check_cuda_arch", "small-gpu": "num_compute_units"}


@probe("source")
def source(context: Context) -> Source:
    read: _Reader = context.vllm_source.read
    envs, cuda = read("envs.py"), read("platforms/cuda.py")
    sampler = read("v1/sample/ops/topk_topp_sampler.py")
    has_v1_names = "TRITON_ATTN_VLLM_V1 =" in read("platforms/interface.py")
    mentions = envs + read("env_override.py")
    return Source(
        variables=tuple(name for name in ALLOWED_VARIABLES if f'"{name}"' in mentions),
        flags=tuple(flag for flag in _FLAGS if f'"{flag}"' in read(ENGINE_ARGUMENTS)),
        required_extensions=tuple(re.findall(r"\nimport vllm\.(_C\w*)", cuda)),
        default_start_method=_declared_default(envs, "VLLM_WORKER_MULTIPROC_METHOD").strip("\"'") or "fork",
        spawn_triggers=_spawn_triggers(read),
        cpu_always_spawns=_cpu_always_spawns(read("platforms/cpu.py")),
        resolves_uuids="nvmlDeviceGetHandleByUUID" in cuda,
        reads_whole_mask="logical_device_id_to_visible_device_id" in read(GPU_WORKER),
        ranks_backends="_get_backend_priorities" in cuda,
        triton_backend="TRITON_ATTN_VLLM_V1" if has_v1_names else "TRITON_ATTN",
        flashinfer_on_sm100="_get_backend_priorities" in cuda or "Prefer FlashInfer for Blackwell" in cuda,
        flashinfer_min_capability=_min_capability(read("v1/attention/backends/flashinfer.py")),
        fa4_on_sm100="is_fa_version_supported(4)" in read("v1/attention/backends/fa_utils.py"),
        encoder_picks_fa_version="fa_version" in read("v1/attention/ops/vit_attn_wrappers.py"),
        sampler_default=_sampler_default(envs, sampler),
        sampler_fallbacks=tuple(name for name, text in _SAMPLER_FALLBACKS.items() if text in sampler),
        strided_mrope=_strided_mrope(read),
        patches_vecmask="_patch_cpp_indirect_assert" in read("env_override.py"),
        encoder_default_is_certain=bool(vit := definition(cuda, "get_vit_attn_backend")) and "XFORMERS" not in vit,
        prefix_models_leave_flash="is_mm_prefix_lm" in cuda,
    )


def _declared_default(envs: str, variable: str) -> str:
    match = re.search(rf"{variable}: [^=\n]+= *(\S+)", envs)
    return match[1] if match else ""


def _spawn_triggers(read: _Reader) -> tuple[str, ...]:
    for name in ("utils/system_utils.py", "utils/__init__.py", "utils.py"):
        if function := definition(read(name), "_maybe_force_spawn"):
            return tuple(trigger for trigger, text in _SPAWN_TRIGGERS.items() if text in function)
    return Source().spawn_triggers


def _cpu_always_spawns(platform: str) -> bool:
    """Early releases set the method inside a condition, for macOS alone."""
    indents = re.findall(r"""^( +)os\.environ\[["']VLLM_WORKER_MULTIPROC_METHOD["']\] = ["']spawn""", platform, re.M)
    return not platform or any(len(indent) <= 8 for indent in indents)


def _min_capability(backend: str) -> Version:
    match = re.search(r">= DeviceCapability\(\s*(\d+),\s*(\d+)", definition(backend, "supports_compute_capability"))
    return (int(match[1]), int(match[2])) if match else Source().flashinfer_min_capability


def _sampler_default(envs: str, sampler: str) -> Literal["on", "off", "never"]:
    if 'flashinfer_version >= "0.2.3"' in sampler:  # It refuses every FlashInfer that compiles at run time.
        return "never"
    declared_on = _declared_default(envs, "VLLM_USE_FLASHINFER_SAMPLER") == "True"
    return "on" if declared_on or "VLLM_USE_FLASHINFER_SAMPLER is not False" in sampler else "off"


def _strided_mrope(read: _Reader) -> bool | None:
    rope = read("model_executor/layers/rotary_embedding/mrope.py") or read("model_executor/layers/rotary_embedding.py")
    return bool(re.search(r": *3\] *=[^=]", definition(rope, "apply_interleaved_rope"))) if rope else None

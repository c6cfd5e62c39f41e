"""Which checks a build of vLLM is subject to."""

from collections.abc import Mapping

from ..base.knowledge import known
from ..contract import Skip, Snapshot
from ..facts import Library, Vllm

COMPAT_SWITCH = "VLLM_ENABLE_CUDA_COMPATIBILITY"
TARGET_NAMES = {"cuda": "CUDA", "cpu": "CPU", "rocm": "ROCm", "xpu": "XPU", "tpu": "TPU", "other": "plug-in"}


def a_build(target: str) -> str:
    return f"{'an' if target == 'xpu' else 'a'} {TARGET_NAMES.get(target, 'native')} build"


def installed_vllm(facts: Snapshot) -> Vllm:
    vllm = facts.install.vllm
    if vllm is None:
        raise Skip("vLLM is not installed.")
    return vllm


def skip_other_devices(facts: Snapshot) -> None:
    """Skip the calling check unless NVIDIA's stack may matter."""
    vllm = facts.install.vllm
    if vllm and not may_run_on_cuda(vllm):
        raise Skip(f"This is {a_build(vllm.target)} of vLLM, which uses no NVIDIA GPU.")


def cuda_vllm(facts: Snapshot) -> Vllm:
    skip_other_devices(facts)
    return installed_vllm(facts)


def may_run_on_cuda(vllm: Vllm) -> bool:
    return vllm.target in ("cuda", "unknown")


def may_run_on_cpu(vllm: Vllm) -> bool:
    """A build of unknown kind sits on a torch with no accelerator."""
    return vllm.target in ("cpu", "unknown")


def role(library: Library) -> str:
    return role_of(library.name)


def role_of(extension: str) -> str:
    """`core`, `moe`, `fa2`, `fa3` or `optional`."""
    return str(known("install")["roles"].get(extension, "optional"))


def compiles(facts: Snapshot) -> bool:
    """Whether the start runs torch.compile."""
    variables = facts.host.variables
    by_torch = "1" in (variables.get("TORCH_COMPILE_DISABLE"), variables.get("TORCHDYNAMO_DISABLE"))
    return not (facts.launch.eager or by_torch or switch(facts, "VLLM_CPU_CI_ENV"))


def switch(facts: Snapshot, variable: str) -> bool | None:
    """A variable that vLLM reads as `bool(int(value))`; None if it is unset or no number."""
    try:
        return bool(int(facts.host.variables[variable]))
    except (KeyError, ValueError):
        return None


def says_yes(variables: Mapping[str, str], name: str) -> bool:
    """For the other switches, which vLLM compares with `1` and `true`."""
    return variables.get(name, "").strip().lower() in ("1", "true")

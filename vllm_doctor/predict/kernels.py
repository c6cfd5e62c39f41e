"""Whether a library's GPU code runs on a GPU, by NVIDIA's compatibility rules."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from ..base.knowledge import known
from ..contract import Snapshot
from ..facts import KernelGroup, Library, Version
from .build import role
from .releases import cuda_for_ptx

Route = Literal["machine-code", "ptx", "none"]

_MAJORS_OF_A_RELEASE = 4


@functools.lru_cache(256)
def capability_of(target: str) -> Version:
    match = re.match(r"(\d{1,3})(\d)", target)
    return (int(match[1]), int(match[2])) if match else (0, 0)


@functools.lru_cache(1024)
def route(group: KernelGroup, gpu: Version) -> Route:
    """How the driver would run this code on the GPU. It prefers machine code."""
    if any(_fits(target, gpu, crosses_majors=False) for target in group.machine_code):
        return "machine-code"
    if any(_fits(target, gpu, crosses_majors=not target.endswith("f")) for target in group.ptx):
        return "ptx"
    return "none"


def _fits(target: str, gpu: Version, crosses_majors: bool) -> bool:
    built_for = capability_of(target)
    if target.endswith("a"):
        return built_for == gpu
    return built_for <= gpu and (crosses_majors or built_for[0] == gpu[0])


def groups(library: Library) -> list[KernelGroup]:
    """The library's code, less the stubs that nvcc built for its default target."""
    everything = list(library.kernels or ())
    defaults = [(target,) for target in known("gpu")["nvcc_default_targets"]]
    real = [g for g in everything if not (g.files <= 2 and g.machine_code == g.ptx and g.ptx in defaults)]
    return real or everything


def cuda_for_all_ptx(libraries: Iterable[Library]) -> Version | None:
    isas = (group.ptx_isa for library in libraries for group in groups(library) if group.ptx_isa)
    return max(map(cuda_for_ptx, isas), default=None)


def baseline(library: Library) -> KernelGroup | None:
    """The general kernels, which every model runs: many files, each built for the whole architecture list.

    Neither measure does alone. Specialised kernels can outnumber them, and in a build for one GPU span more majors.
    Only general kernels are built for four majors or more, however few of them are left in a library.
    """
    return max(groups(library), key=_generality, default=None)


@functools.lru_cache(1024)
def _generality(group: KernelGroup) -> tuple[bool, int]:
    plain = {capability_of(target)[0] for target in group.machine_code if target.isdecimal()}
    majors = {capability_of(target)[0] for target in (*group.machine_code, *group.ptx)}
    return len(plain) >= _MAJORS_OF_A_RELEASE, group.files * len(majors)


def judged_libraries(facts: Snapshot) -> Iterator[tuple[Library, str]]:
    """Each library with GPU code, and its role. torch's own list stands in if its library cannot be read."""
    binaries = facts.binaries
    torch = next((library for library in binaries.torch if library.kernels), None)
    if torch is None and binaries.torch_arch_list:
        listed = KernelGroup(1, _named("sm_", binaries.torch_arch_list), _named("compute_", binaries.torch_arch_list))
        torch = Library("torch_cuda", "torch's architecture list", kernels=(listed,))
    if torch:
        yield torch, "torch"
    yield from ((library, role(library)) for library in binaries.vllm if library.kernels)


def _named(prefix: str, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name.removeprefix(prefix) for name in names if name.startswith(prefix))


def label(library: Library, library_role: str) -> str:
    return "torch" if library_role == "torch" else f"vLLM's {library.name}"


def targets_words(group: KernelGroup) -> str:
    machine_code = "sm_" + " sm_".join(group.machine_code) if group.machine_code else ""
    ptx = "PTX for sm_" + " sm_".join(group.ptx) if group.ptx else ""
    return " and ".join(filter(None, (machine_code, ptx)))

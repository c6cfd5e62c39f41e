from collections.abc import Iterator
from typing import NamedTuple

from ... import versions
from ...definitions import check
from ...errors import Skip
from ...facts import Library, Version
from ...findings import Finding, passed, problem
from ...fixes.driver import newer_cuda
from ...fixes.engine import use_triton_attention
from ...report import Fix
from ...rules import attention, kernels
from ...rules.build import cuda_vllm
from ...rules.gpus import VisibleGpu, driver_cuda, driver_words, one_of_each_kind, visible_gpus
from ...rules.releases import cuda_for_ptx
from ...snapshot import Snapshot

_QUANTIZED = "quantized models (GPTQ, AWQ and others on Marlin kernels)"


class _Blocked(NamedTuple):
    """A library's code that this GPU has only as PTX that the driver cannot compile."""

    library: Library
    role: str
    files: int
    isa: Version
    includes_baseline: bool


@check("driver.ptx", needs="driver", after=("driver.runtime", "gpu.arch"))
def ptx(facts: Snapshot) -> Iterator[Finding]:
    """The driver can compile the PTX that this GPU depends on.

    Where a library has no machine code for a GPU, the driver compiles its PTX, but only up to the driver's own CUDA
    release. Otherwise the first call ends in "the provided PTX was compiled with an unsupported toolchain", after
    the weights have loaded. No version string shows this: vLLM 0.12.0 holds PTX from CUDA 12.9, beside a torch
    that says 12.8. So the version is read from the libraries.

    - `ptx-too-new`: fails if every model runs that code, as core kernels or the default attention. Otherwise it
      warns, and names the kinds of model that will crash.

    PTX that machine code covers is never compiled, and is no fault.
    """
    cuda_vllm(facts)
    libraries = list(kernels.judged_libraries(facts))
    gpus = one_of_each_kind(visible_gpus(facts))
    if not libraries:
        raise Skip("No GPU code was found in torch's or vLLM's libraries.")
    for gpu in gpus:
        found = (_blocked(library, role, gpu.capability, driver_cuda(facts)) for library, role in libraries)
        if blocked := list(filter(None, found)):
            yield _finding(facts, gpu, blocked)
    yield passed(f"No GPU here depends on PTX that is too new for {driver_words(facts)}.")


def _blocked(library: Library, role: str, gpu: Version, driver: Version) -> _Blocked | None:
    groups = {
        group: group.ptx_isa
        for group in kernels.groups(library)
        if group.ptx_isa and kernels.route(group, gpu) == "ptx" and cuda_for_ptx(group.ptx_isa) > driver
    }
    if not groups:
        return None
    files = sum(group.files for group in groups)
    return _Blocked(library, role, files, max(groups.values()), kernels.baseline(library) in groups)


def _finding(facts: Snapshot, gpu: VisibleGpu, blocked: list[_Blocked]) -> Finding:
    in_attention = attention.text_library(facts, gpu.capability)
    fatal = [item for item in blocked if item.includes_baseline and item.role in ("torch", "core", in_attention)]
    # The library that is wholly unusable is the one to name.
    blocked = sorted(blocked, key=lambda item: (item not in fatal, not item.includes_baseline))
    needed = max(cuda_for_ptx(item.isa) for item in blocked)
    in_encoders = any(item.role == "fa2" for item in blocked) and attention.encoders_use_fa2(facts, gpu.capability)

    fixes = []
    if fatal and all(item.role == in_attention for item in fatal):
        fixes.append(use_triton_attention(facts))
    if not fatal and in_encoders and "--mm-encoder-attn-backend" in facts.source.flags:
        text = "For a multimodal model, keep its encoder off FlashAttention."
        fixes.append(Fix(text, "--mm-encoder-attn-backend TORCH_SDPA"))
    affected = "every model" if fatal else _affected(blocked, in_encoders)
    unused = "" if gpu.used else f" if the launch uses GPU {gpu.ordinal}"
    return problem(
        "ptx-too-new",
        f"On the {gpu}, {kernels.label(blocked[0].library, blocked[0].role)} needs a driver with CUDA "
        f"{versions.dotted(needed)}, not {versions.dotted(driver_cuda(facts))}: {affected} will crash{unused}.",
        certain=bool(fatal) and gpu.used,
        scope="node",
        evidence=[_evidence(item, gpu) for item in blocked],
        fixes=[*fixes, *newer_cuda(facts, needed)],
    )


def _affected(blocked: list[_Blocked], in_encoders: bool) -> str:
    kinds = {
        "fa2": "multimodal models (vision and audio encoders)" if in_encoders else "models that use FlashAttention 2",
        "core": _QUANTIZED,
        "moe": _QUANTIZED,
    }
    names = (kinds.get(item.role, f"models that use {item.library.name}") for item in blocked)
    return " and ".join(dict.fromkeys(names))


def _evidence(item: _Blocked, gpu: VisibleGpu) -> str:
    total = sum(group.files for group in kernels.groups(item.library))
    share = f"all {total}" if item.files == total else f"{item.files} of {total}"
    return (
        f"{item.library.name}: {share} kernel files reach {versions.sm(gpu.capability)} only as "
        f"PTX {versions.dotted(item.isa)} (CUDA {versions.dotted(cuda_for_ptx(item.isa))})."
    )

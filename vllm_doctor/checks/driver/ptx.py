from ...base import versions
from ...base.records import Record
from ...contract import Finding, Findings, Skip, Snapshot, check, passed, problem
from ...facts import Library, Version
from ...fixes.driver import newer_cuda
from ...fixes.engine import ways_round
from ...fixes.packages import AnotherRelease
from ...predict import kernels
from ...predict.build import cuda_vllm
from ...predict.gpus import VisibleGpu, driver_cuda, driver_words, gpus_that_count
from ...predict.reach import Reach, outcome, reach, reach_evidence
from ...predict.releases import cuda_for_ptx


class _Blocked(Record):
    """A library's code that this GPU has only as PTX that the driver cannot compile."""

    library: Library
    role: str
    files: int
    isa: Version
    includes_baseline: bool
    reach: Reach


@check(
    "driver.ptx",
    needs=("driver", "model", "engine", "support"),
    after=("driver.runtime", "gpu.arch"),
    order=280,
    on_collect_env=True,
    advises="build",
    refuted_by=("matmul", "kernel", "attention"),
    about="image",
)
def ptx(facts: Snapshot) -> Findings:
    """The driver is new enough to compile the PTX code that this GPU needs.

    If a library has no machine code for a GPU, the driver compiles the library's PTX (portable GPU code). PTX from a
    CUDA release newer than the driver's fails after the weights have loaded, with "the provided PTX was compiled with
    an unsupported toolchain". Package versions do not show this: vLLM 0.12.0 has PTX from CUDA 12.9, although its torch
    reports 12.8. The check therefore reads the libraries. It ignores PTX for which there is also machine code.

    - `ptx-too-new`: fails if the launch runs that code in vLLM's core kernels, in attention, in a vision or audio
      encoder, or in the Marlin kernels of quantized layers. If that is uncertain, or no model was read, it warns and
      names the kinds of model that will crash. With `--rehearse` it goes by the ops that the launch really reaches.
    """
    cuda_vllm(facts)
    libraries = list(kernels.judged_libraries(facts))
    gpus = gpus_that_count(facts)
    if not libraries:
        raise Skip("No GPU code was found in torch's or vLLM's libraries.")
    for gpu in gpus:
        found = (_blocked(facts, library, role, gpu.capability) for library, role in libraries)
        if blocked := list(filter(None, found)):
            yield _finding(facts, gpu, blocked)
    yield passed(f"This launch needs no PTX code that is too new for {driver_words(facts)}.")


def _blocked(facts: Snapshot, library: Library, role: str, gpu: Version) -> _Blocked | None:
    groups = {
        group: group.ptx_isa
        for group in kernels.groups(library)
        if group.ptx_isa and kernels.route(group, gpu) == "ptx" and cuda_for_ptx(group.ptx_isa) > driver_cuda(facts)
    }
    reached = reach(facts, library, role, list(groups), gpu) if groups else None
    if reached is None:
        return None
    files = sum(group.files for group in groups)
    return _Blocked(library, role, files, max(groups.values()), kernels.baseline(library) in groups, reached)


def _finding(facts: Snapshot, gpu: VisibleGpu, blocked: list[_Blocked]) -> Finding:
    # The library that is wholly unusable is the one to name.
    blocked = sorted(blocked, key=lambda item: (not item.reach.certain, not item.includes_baseline))
    needed, reaches = max(cuda_for_ptx(item.isa) for item in blocked), [item.reach for item in blocked]
    unused = "" if gpu.used else f" if the launch uses GPU {gpu.ordinal}"
    return problem(
        "ptx-too-new",
        f"On the {gpu}, {kernels.label(blocked[0].library, blocked[0].role)} needs a driver with CUDA "
        f"{versions.dotted(needed)}, not {versions.dotted(driver_cuda(facts))}: {outcome(facts, reaches)}{unused}.",
        certain=reaches[0].certain and gpu.used,
        scope="node",
        evidence=[
            line for item in blocked for line in (_evidence(item, gpu), *reach_evidence(item.library, item.reach))
        ],
        fixes=[
            *ways_round(facts, gpu, reaches),
            *newer_cuda(facts, needed),
            AnotherRelease("Or install a vLLM that was built with an older CUDA."),
        ],
    )


def _evidence(item: _Blocked, gpu: VisibleGpu) -> str:
    total = sum(group.files for group in kernels.groups(item.library))
    about = "about " if item.role == "torch" else ""
    share = f"all {total}" if item.files == total else f"{about}{item.files} of {total}"
    return (
        f"{item.library.name}: {share} kernel files have no machine code for {versions.sm(gpu.capability)}, only "
        f"PTX {versions.dotted(item.isa)} (CUDA {versions.dotted(cuda_for_ptx(item.isa))})."
    )

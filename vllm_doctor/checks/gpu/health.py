from ...base.spelling import plural
from ...contract import Findings, Fix, Skip, Snapshot, check, fail, passed, problem, warn
from ...facts import Gpu
from ...fixes.driver import KERNEL_LOG, nvidia_smi
from ...fixes.engine import pin_gpus
from ...predict.build import skip_other_devices
from ...predict.gpus import VisibleGpu, gpus_if_known, holders, nvml_entry
from ...predict.parallel import placed_by

_PROHIBITED, _EXCLUSIVE = 2, 3


@check("gpu.health", needs="driver", after="driver.available", order=100, live=True, required_by_name=True)
def health(facts: Snapshot) -> Findings:
    """The GPUs answer, may be used, and report no memory errors.

    - `gpu-lost`: NVML cannot reach a GPU. vLLM asks it about every GPU when it is imported, so one that the launch does
      not use counts too.
    - `gpu-in-exclusive-use`: a GPU of the launch is in exclusive mode and another process has it, or is closed to all.
      An MPS server is no fault, nor is a process without a name where `CUDA_MPS_PIPE_DIRECTORY` is set.
    - `ecc-errors` (a warning): uncorrected errors since the last reset.
    - `remap-pending` (a warning): faulty memory rows have yet to be replaced, or could not be.
    """
    skip_other_devices(facts)
    listed = facts.driver.nvml.gpus
    if not listed:
        raise Skip("NVML lists no GPU.")
    if lost := [str(index) for index, gpu in enumerate(listed) if gpu.lost]:
        fixes = [Fix("Look for Xid errors in the kernel's log, then reboot or take the node out.", KERNEL_LOG)]
        yield fail(
            "gpu-lost",
            f"NVML cannot reach GPU {', '.join(lost)}, which may have fallen off the bus.",
            scope="node",
            fixes=fixes,
        )
    gpus = gpus_if_known(facts)
    for gpu in gpus:
        entry = nvml_entry(facts, gpu.uuid)
        if entry and gpu.used:
            yield from _of_one(facts, gpu, entry, gpus)
    yield passed("The GPUs report no fault.")


def _is_closed(facts: Snapshot, gpu: Gpu | None) -> bool:
    if gpu is None or gpu.compute_mode != _EXCLUSIVE:
        return gpu is not None and gpu.compute_mode == _PROHIBITED
    # Beside an MPS server NVML lists its clients. In a container it can name neither.
    is_shared = any("mps" in each.name if each.name else facts.host.mps for each in gpu.processes)
    return bool(gpu.processes) and not is_shared


def _of_one(facts: Snapshot, gpu: VisibleGpu, entry: Gpu, gpus: list[VisibleGpu]) -> Findings:
    if _is_closed(facts, entry):
        open_gpus = [other for other in gpus if not _is_closed(facts, nvml_entry(facts, other.uuid))]
        fixes = [Fix("Stop that process, or let the GPU be shared.", nvidia_smi([entry], "-c", "DEFAULT"))]
        if len(open_gpus) >= facts.launch.workers:
            fixes.insert(0, Fix("Use the other GPUs.", pin_gpus(facts, open_gpus)))
        yield problem(
            "gpu-in-exclusive-use",
            f"GPU {gpu.ordinal} is "
            + ("closed to every process." if entry.compute_mode == _PROHIBITED else "in exclusive use."),
            # A script may be that very process.
            certain=not placed_by(facts.launch) and not any(each.is_caller for each in entry.processes),
            scope="node",
            evidence=holders(entry),
            fixes=fixes,
        )
    reset = Fix("Drain the GPU and reset it, or reboot.", nvidia_smi([entry], "--gpu-reset"))
    if entry.ecc_errors:
        errors = plural(entry.ecc_errors, "uncorrected ECC error")
        summary = f"GPU {gpu.ordinal} has had {errors} since its last reset; it may crash."
        yield warn("ecc-errors", summary, scope="node", fixes=[reset])
    if entry.remap_pending:
        summary = f"GPU {gpu.ordinal} has faulty memory that it has not replaced; a kernel that touches it will crash."
        yield warn("remap-pending", summary, scope="node", fixes=[reset])

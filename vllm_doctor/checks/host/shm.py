from ...base.sizes import MIB, gib
from ...contract import Findings, Fix, Skip, Snapshot, check, passed, problem
from ...predict.build import installed_vllm, switch
from ...predict.parallel import placed_by

# A worker's reply queue: ten chunks of 24 MiB, and their flags.
_LARGEST_QUEUE = 240 * MIB + 20


@check("host.shm", needs=("resources", "engine"), after="launch.arguments", order=340, live=True)
def shm(facts: Snapshot) -> Findings:
    """`/dev/shm` has room for the workers' queues.

    Docker and Kubernetes give a container 64 MiB. One worker on one GPU uses none of it.

    - `shm-too-small`: less than 240 MiB is free. From 0.27 vLLM refuses that with several workers, and on a CPU build.
      With earlier releases it warns: NCCL's segments may not fit, or a worker may die of SIGBUS later.
    """
    launch, is_cpu = facts.launch, installed_vllm(facts).target == "cpu"
    is_spread = launch.workers > 1 or (
        launch.workers == 1 and (launch.settings.nnodes > 1 or launch.settings.data_parallel_size > 1)
    )
    is_tested = "shm-space" in facts.engine.refusals and not placed_by(launch) and launch.executor != "uni"
    has_queues = launch.executor == "mp" or (is_cpu and switch(facts, "VLLM_ENABLE_V1_MULTIPROCESSING") is not False)
    if not is_spread and not (has_queues and is_tested):
        yield passed("This start has no workers that share memory.")
        return
    free, total = facts.resources.free_shm, facts.resources.shm
    if free is None or total is None:
        raise Skip("The size of /dev/shm cannot be read.")
    if free < _LARGEST_QUEUE:
        in_container = [
            Fix("Give the container more, or the host's with --ipc=host.", "--shm-size=8g"),
            Fix("In Kubernetes, mount an emptyDir with 'medium: Memory' at /dev/shm."),
        ]
        yield problem(
            "shm-too-small",
            f"/dev/shm has {gib(free)} free, and a worker's queue takes {gib(_LARGEST_QUEUE)}"
            + ("." if is_tested else "; the workers will crash if they fill it."),
            certain=is_tested,
            scope="node",
            evidence=[f"Its size is {gib(total)}."],
            fixes=in_container
            if facts.host.container
            else [Fix("Enlarge it.", "sudo mount -o remount,size=8G /dev/shm")],
        )
    yield passed(f"/dev/shm has {gib(free)} free.")

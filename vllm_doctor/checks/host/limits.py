from ...base.sizes import GIB, gib
from ...contract import Findings, Fix, Skip, Snapshot, check, passed, problem, warn
from ...fixes.shell import set_variables
from ...predict.build import installed_vllm
from ...predict.parallel import placed_by

_LEAST_FILES, _MACOS_FILES, _USUAL_FILES = 32, 256, 1024
_LEAST_TASKS, _OTHER_THREADS, _LARGEST_POOL = 8, 32, 64
_USUAL_ADDRESS_SPACE = 32 * GIB


@check("host.limits", needs="resources", after="launch.arguments", order=140, live=True)
def limits(facts: Snapshot) -> Findings:
    """The limits on files, threads and memory leave the engine room. Windows has none of them.

    - `too-few-files`: warns below 1,024 open files (256 on macOS), and fails below 32. The server raises a soft limit
      by itself, if the hard one is 65,535 or more.
    - `too-few-tasks`: the cgroup's `pids.max`, or `ulimit -u`. It warns below a thread pool for each of the engine's
      processes, and fails below 8.
    - `memlock-too-low` (a warning): a launch over several nodes with InfiniBand cannot register its buffers.
    - `address-space-limited` (a warning): CUDA reserves far more addresses than it uses.
    """
    vllm, resources, launch = installed_vllm(facts), facts.resources, facts.launch
    if facts.interpreter.platform != "linux" and resources.memory is None:
        raise Skip("The limits of this host were not read.")
    usual_files = _MACOS_FILES if facts.interpreter.platform == "darwin" else _USUAL_FILES
    files, tasks = resources.open_files, resources.free_tasks
    if files is not None and files < usual_files:
        fix = Fix("Raise it (in Docker with --ulimit nofile, in systemd with LimitNOFILE).", "ulimit -n 65535")
        summary = f"A process may open only {files} files, and the engine's sockets and libraries take hundreds."
        yield problem("too-few-files", summary, certain=files < _LEAST_FILES, scope="node", fixes=[fix])
    wanted = (2 + launch.workers * (launch.workers > 1)) * (min(resources.cpus, _LARGEST_POOL) + _OTHER_THREADS)
    if tasks is not None and tasks < wanted:
        fixes = [Fix(f"Raise it by {wanted - tasks} or more (in Docker with --pids-limit, in systemd with TasksMax).")]
        if tasks >= _LEAST_TASKS:
            fixes.append(
                Fix("Or shrink the thread pools.", set_variables(facts, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"))
            )
        summary = f"Under {resources.task_limit}, {tasks} more threads can start, and the engine starts about {wanted}."
        yield problem("too-few-tasks", summary, certain=tasks < _LEAST_TASKS, scope="node", fixes=fixes)
    spans_nodes = launch.settings.nnodes > 1 or placed_by(launch) == "Ray"
    if spans_nodes and resources.infiniband and resources.locked_memory is not None and resources.locked_memory < GIB:
        fix = Fix("Lift the limit (in Docker with --ulimit memlock=-1).", "ulimit -l unlimited")
        summary = f"Only {gib(resources.locked_memory)} can be locked; NCCL will crash if it goes over InfiniBand."
        yield warn("memlock-too-low", summary, scope="node", fixes=[fix])
    if vllm.target == "cuda" and (resources.address_space or _USUAL_ADDRESS_SPACE) < _USUAL_ADDRESS_SPACE:
        summary = f"A process may have only {gib(resources.address_space or 0)} of addresses; CUDA may find no room."
        yield warn(
            "address-space-limited",
            summary,
            scope="node",
            fixes=[Fix("Lift the limit on addresses.", "ulimit -v unlimited")],
        )
    yield passed("No limit on files, threads or memory is in the way.")

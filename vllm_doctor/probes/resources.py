"""Memory, shared memory, limits and cache folders, as this process and so the engine has them."""

import os
import re
import shutil
import sys
import threading

from ..definitions import probe
from ..facts import Resources
from ..formats.text_file import list_folder, read_text
from .cgroups import Cgroups
from .context import Context
from .folders import written_folders

_WANTED_OPEN_FILES = 65535


@probe("resources")
def resources(context: Context) -> Resources:
    folders = written_folders(context)
    if sys.platform != "linux":
        return Resources(folders=folders)
    import resource

    def soft(kind: int) -> int | None:
        value = resource.getrlimit(kind)[0]
        return None if value < 0 else value

    meminfo = {name: int(kib) * 1024 for name, kib in re.findall(r"(\w+Total): +(\d+)", read_text("/proc/meminfo"))}
    groups, shm = Cgroups(), shutil.disk_usage("/dev/shm") if os.path.isdir("/dev/shm") else None
    # Our own threads will be gone by the start. The limit for a user does not hold for root.
    in_group, for_user = groups.free_tasks(), soft(resource.RLIMIT_NPROC) if os.geteuid() else None
    tasks = {"the cgroup's pids.max": in_group and in_group + threading.active_count(), "ulimit -u": for_user}
    limit = min((name for name in tasks if tasks[name] is not None), key=lambda name: tasks[name] or 0, default=None)
    # The server raises its soft limit to this, but only if the hard one allows all of it.
    can_raise = not 0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[1] < _WANTED_OPEN_FILES
    return Resources(
        cpus=len(os.sched_getaffinity(0)),
        memory=meminfo.get("MemTotal"),
        swap=meminfo.get("SwapTotal", 0),
        memory_limit=groups.memory_limit(),
        shm=shm.total if shm and shm.total else None,
        free_shm=shm.free if shm and shm.total else None,
        open_files=None if can_raise and not context.subject.from_script else soft(resource.RLIMIT_NOFILE),
        free_tasks=tasks[limit] if limit else None,
        task_limit=limit,
        locked_memory=soft(resource.RLIMIT_MEMLOCK),
        address_space=soft(resource.RLIMIT_AS),
        infiniband=bool(list_folder("/dev/infiniband")),
        folders=folders,
    )

"""Questions to NVML and libcuda. Each call is announced first, so that one that never returns can be named."""

from __future__ import annotations

import ctypes
import os
import sys

from .channel import say
from .maps import mapped_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WINDOWS = sys.platform == "win32"
_NVML_NOT_FOUND, _NVML_INVALID_ARGUMENT, _NVML_NO_LIBRARY = 6, 2, 12
_MULTIPROCESSORS, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76
_NVML_LOST = (15, 999)
_UNCORRECTED, _SINCE_RESET = 1, 0
_MAX_GPUS, _MAX_PROCESSES = 256, 8


def main(pynvml_folder: str) -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # A crash must end us, not open a dialog.
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path.append(pynvml_folder)
    _put_off_ctypes_util()
    import pynvml

    try:
        _Nvml(pynvml).ask()
        _Cuda().ask()
    except OSError:
        if not _WINDOWS:
            raise
        os._exit(1)  # There ctypes turns a crash in native code into OSError.


def _put_off_ctypes_util() -> None:
    """pynvml imports `find_library` and never calls it. That import would be a third of this child's time."""

    def find_library(name: str) -> str | None:
        if sys.modules.get("ctypes.util") is stand_in:
            del sys.modules["ctypes.util"]
        from ctypes.util import find_library

        return find_library(name)

    stand_in = sys.modules["ctypes.util"] = type(sys)("ctypes.util")
    vars(stand_in)["find_library"] = find_library


class _Nvml:
    def __init__(self, pynvml: Any) -> None:
        self._pynvml = pynvml
        self._status = 0

    def _call(self, name: str, *arguments: object) -> Any:
        """None if the call is refused or missing, which any call may be."""
        say(calling=("nvml", name))
        self._status = 0
        try:
            value = getattr(self._pynvml, name)(*arguments)
        except self._pynvml.NVMLError as error:
            self._status = error.value
            return None
        except UnicodeError:  # Some WSL drivers return names that are not text.
            return None
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def ask(self) -> None:
        self._call("nvmlInit")
        if self._status == _NVML_NO_LIBRARY and not mapped_path("libnvidia-ml.so"):
            say(nvml={"load_error": self._why_not_loaded()})
            return
        answer: dict[str, object] = {"status": self._status, "path": mapped_path("libnvidia-ml.so")}
        if self._status == 0:
            count = self._call("nvmlDeviceGetCount")
            answer["status"] = self._status
            answer["gpus"] = None if count is None else [self._gpu(index) for index in range(min(count, _MAX_GPUS))]
            say(
                version=self._call("nvmlSystemGetDriverVersion"),
                nvml_cuda_version=self._call("nvmlSystemGetCudaDriverVersion_v2"),
                unresolved_uuids=self._unresolved_uuids(),
            )
        say(nvml=answer)

    def _why_not_loaded(self) -> str:
        """pynvml drops the loader's message."""
        system32 = os.path.join(os.environ.get("WINDIR", "C:\\Windows"), "System32", "nvml.dll")
        try:
            ctypes.CDLL(system32 if _WINDOWS else "libnvidia-ml.so.1")
        except OSError as error:
            return str(error)
        return "NVML could not load a library that it depends on"

    def _gpu(self, index: int) -> dict[str, object]:
        handle = self._call("nvmlDeviceGetHandleByIndex", index)
        if handle is None:
            return {"lost": self._status in _NVML_LOST}
        capability = self._call("nvmlDeviceGetCudaComputeCapability", handle)
        if self._status in _NVML_LOST:
            return {"lost": True}
        mig = self._call("nvmlDeviceGetMigMode", handle)
        # The second version tells the driver's own share apart, which CUDA does not count.
        second_version = getattr(self._pynvml, "nvmlMemory_v2", None)
        memory = second_version and self._call("nvmlDeviceGetMemoryInfo", handle, second_version)
        memory = memory or self._call("nvmlDeviceGetMemoryInfo", handle)
        return {
            "memory": memory.total - getattr(memory, "reserved", 0) if memory and memory.total else None,
            "free_memory": memory.free if memory and memory.total else None,
            "name": self._call("nvmlDeviceGetName", handle),
            "uuid": self._call("nvmlDeviceGetUUID", handle),
            "capability": tuple(capability) if capability else None,
            "mig_enabled": bool(mig[0]) if mig else None,
            **self._health(handle),
        }

    def _health(self, handle: object) -> dict[str, object]:
        rows = self._call("nvmlDeviceGetRemappedRows", handle)
        running = self._call("nvmlDeviceGetComputeRunningProcesses", handle) or []
        running = sorted(running, key=lambda process: -(process.usedGpuMemory or 0))[:_MAX_PROCESSES]
        return {
            "compute_mode": self._call("nvmlDeviceGetComputeMode", handle),
            "ecc_errors": self._call("nvmlDeviceGetTotalEccErrors", handle, _UNCORRECTED, _SINCE_RESET),
            "remap_pending": bool(rows[2] or rows[3]) if rows else None,
            "processes": [
                (process.pid, self._call("nvmlSystemGetProcessName", process.pid), process.usedGpuMemory)
                for process in running
            ],
        }

    def _unresolved_uuids(self) -> list[str]:
        """Make the two calls with which vLLM turns a UUID into an index."""
        refused = []
        for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[:_MAX_GPUS]:
            if entry.startswith(("GPU-", "MIG-")):
                handle = self._call("nvmlDeviceGetHandleByUUID", os.fsencode(entry))
                if handle is not None:
                    self._call("nvmlDeviceGetIndex", handle)
                if self._status in (_NVML_NOT_FOUND, _NVML_INVALID_ARGUMENT):
                    refused.append(entry)
        return refused


class _Cuda:
    _library: ctypes.CDLL

    def _call(self, name: str, *arguments: object) -> int | None:
        """The call's status, or None if the library lacks it."""
        say(calling=("cuda", name))
        function = getattr(self._library, name, None)
        return None if function is None else int(function(*arguments))

    def _number(self, name: str, *arguments: object) -> int | None:
        number = ctypes.c_int()
        return number.value if self._call(name, ctypes.byref(number), *arguments) == 0 else None

    def ask(self) -> None:
        name = "nvcuda.dll" if _WINDOWS else "libcuda.so.1"
        say(calling=("cuda", f"loading {name}"))
        try:
            # winmode=0 is the search that native code gets; Python's own leaves out PATH.
            self._library = ctypes.CDLL(name, winmode=0)
        except OSError as error:
            say(cuda={"load_error": str(error)})
            return
        answer: dict[str, object] = {"path": mapped_path("libcuda.so")}
        say(cuda=answer, cuda_version=self._number("cuDriverGetVersion"))
        answer["status"] = status = self._call("cuInit", 0)
        if status is None:
            answer["load_error"] = f"{name} has no cuInit"
        elif status == 0 and (count := self._number("cuDeviceGetCount")) is not None:
            answer["gpus"] = [self._gpu(ordinal) for ordinal in range(min(count, _MAX_GPUS))]
        say(cuda=answer)

    def _gpu(self, ordinal: int) -> dict[str, object]:
        device = self._number("cuDeviceGet", ordinal)
        if device is None:
            return {}
        major = self._number("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
        minor = self._number("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
        name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        self._call("cuDeviceGetName", name, len(name), device)
        # The first version gives a MIG instance its parent's UUID, which is the one that NVML lists.
        has_uuid = self._call("cuDeviceGetUuid", uuid, device) == 0
        memory = ctypes.c_size_t()
        self._call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        digits = uuid.raw.hex()
        groups = (digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
        return {
            "name": name.value.decode(errors="replace") or None,
            "uuid": "GPU-" + "-".join(groups) if has_uuid else None,
            "capability": (major, minor) if major and minor is not None else None,
            "multiprocessors": self._number("cuDeviceGetAttribute", _MULTIPROCESSORS, device) or None,
            "memory": memory.value or None,
        }

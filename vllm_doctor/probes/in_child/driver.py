"""Questions to NVML and libcuda. Each call is announced first, so that one that never returns can be named."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import sys

from .channel import say
from .maps import mapped_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WINDOWS = sys.platform == "win32"
_NVML_NOT_FOUND, _NVML_INVALID_ARGUMENT, _NVML_NO_LIBRARY = 6, 2, 12
_NVML_UNSUPPORTED, _NVML_NO_FUNCTION, _NVML_LOST, _NVML_UNKNOWN = 3, 13, 15, 999
_MULTIPROCESSORS, _INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR, _VIRTUAL_MEMORY = 16, 18, 75, 76, 102
_UNCORRECTED, _SINCE_RESET = 1, 0
_MAX_GPUS, _MAX_PROCESSES = 256, 256
_OPTIONAL_SECONDS = 5


def main(pynvml_folder: str, calls: str) -> None:
    """`calls` is "all", or "required" for only those NVML calls that vLLM makes too."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)  # A crash must end us, not open a dialog.
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path.append(pynvml_folder)
    _put_off_ctypes_util()
    import pynvml

    try:
        _Nvml(pynvml, calls == "all").ask()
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


def _announce(library: str, call: str, is_optional: bool = False) -> None:
    say(calling=(library, call), optional=is_optional)


class _Nvml:
    def __init__(self, pynvml: Any, with_optional: bool) -> None:
        self._pynvml, self._with_optional = pynvml, with_optional
        self._status = 0
        self._is_lost = False

    def _optional(self, name: str, *arguments: object) -> Any:
        """A call that vLLM never makes. One that hangs ends this child early, so that there is time to ask again."""
        if not self._with_optional:
            return None
        with contextlib.suppress(RuntimeError):  # It needs a thread, which a limit may deny.
            faulthandler.dump_traceback_later(_OPTIONAL_SECONDS, exit=True)
        value = self._call(name, *arguments, is_optional=True)
        faulthandler.cancel_dump_traceback_later()
        return value

    def _call(self, name: str, *arguments: object, is_optional: bool = False) -> Any:
        """None if the call is refused or missing, which any call may be."""
        _announce("nvml", name, is_optional)
        self._status = 0
        try:
            value = getattr(self._pynvml, name)(*arguments)
        except self._pynvml.NVMLError as error:
            self._status = error.value
            self._is_lost = self._is_lost or error.value == _NVML_LOST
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
                version=self._optional("nvmlSystemGetDriverVersion"),
                nvml_cuda_version=self._optional("nvmlSystemGetCudaDriverVersion_v2"),
                **self._look_up_uuids(count or 0),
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
        self._is_lost = False
        handle = self._call("nvmlDeviceGetHandleByIndex", index)
        if handle is None:
            is_lost = self._status in (_NVML_LOST, _NVML_UNKNOWN)
            is_refused = not is_lost and self._status not in (_NVML_UNSUPPORTED, _NVML_NO_FUNCTION)
            return {"lost": is_lost, "refusal": self._status if is_refused else None}
        capability = self._call("nvmlDeviceGetCudaComputeCapability", handle)
        if self._status in (_NVML_LOST, _NVML_UNKNOWN):
            return {"lost": True}
        mig = self._optional("nvmlDeviceGetMigMode", handle)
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
            "lost": self._is_lost,
        }

    def _health(self, handle: object) -> dict[str, object]:
        rows = self._optional("nvmlDeviceGetRemappedRows", handle)
        running = self._optional("nvmlDeviceGetComputeRunningProcesses", handle) or []
        return {
            "compute_mode": self._optional("nvmlDeviceGetComputeMode", handle),
            "ecc_errors": self._optional("nvmlDeviceGetTotalEccErrors", handle, _UNCORRECTED, _SINCE_RESET),
            "remap_pending": bool(rows[2]) if rows else None,
            "remap_failed": bool(rows[3]) if rows else None,
            "processes": [
                (process.pid, self._optional("nvmlSystemGetProcessName", process.pid), process.usedGpuMemory)
                for process in running[:_MAX_PROCESSES]
            ],
        }

    def _look_up_uuids(self, count: int) -> dict[str, list[str]]:
        """Make the two calls with which vLLM turns a UUID into an index."""
        refused, beyond = [], []
        for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[:_MAX_GPUS]:
            if entry.startswith(("GPU-", "MIG-")):
                handle = self._call("nvmlDeviceGetHandleByUUID", os.fsencode(entry))
                index = None if handle is None else self._call("nvmlDeviceGetIndex", handle)
                if self._status in (_NVML_NOT_FOUND, _NVML_INVALID_ARGUMENT):
                    refused.append(entry)
                elif index is not None and index >= count:  # A MIG instance's index counts within its GPU.
                    beyond.append(entry)
        return {"unresolved_uuids": refused, "uuids_beyond_gpus": beyond}


class _Cuda:
    _library: ctypes.CDLL

    def _call(self, name: str, *arguments: object) -> int | None:
        """The call's status, or None if the library lacks it."""
        _announce("cuda", name)
        function = getattr(self._library, name, None)
        return None if function is None else int(function(*arguments))

    def _number(self, name: str, *arguments: object) -> int | None:
        number = ctypes.c_int()
        return number.value if self._call(name, ctypes.byref(number), *arguments) == 0 else None

    def ask(self) -> None:
        name = "nvcuda.dll" if _WINDOWS else "libcuda.so.1"
        _announce("cuda", f"loading {name}")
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
            "integrated": bool(self._number("cuDeviceGetAttribute", _INTEGRATED, device)),
            "lacks_virtual_memory": self._number("cuDeviceGetAttribute", _VIRTUAL_MEMORY, device) == 0,
        }

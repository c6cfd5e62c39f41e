"""What is slow to read, kept between runs. A cache that is in any doubt counts as empty."""

import contextlib
import json
import os
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from ..base import option_variables
from ..base.codec import ShapeError, decode, encode
from ..base.deadline import Deadline, Overdue, Task
from ..base.knowledge import ARCHIVE, PACKAGE, data_file
from ..formats.binary import BinaryFile, FormatError

T = TypeVar("T")

MAX_BYTES = 2**20
_MAX_ENTRIES = 1024
# How long a cache on a stalled mount may hold a run up, and what share of its time.
_PATIENCE, _SHARE = 1.0, 0.1
# Some file systems keep times to two seconds, so a file this new may change again unseen.
_SETTLED_NS = 2 * 10**9
# A library's build id is in its first page.
_SAMPLE_BYTES = 4096
# The code that makes or decodes an entry.
_OWN_FOLDERS = ("", "base", "facts", "formats", "probes")


class Cache:
    """Holds only what follows from files' contents alone. It starts empty, and is not saved unless it was loaded."""

    def __init__(self) -> None:
        self._path: str | None = None
        self._release = ""
        self._stored: dict[str, Any] = {}
        self._used: dict[str, Any] = {}

    def load(self, deadline: Deadline) -> None:
        if not option_variables.switch("no_cache"):
            with contextlib.suppress(OSError, ImportError, RuntimeError, Overdue):
                self._path, self._release, self._stored = Task(_find).result(_patience(deadline))

    def remember(self, kind: type[T], key: Iterable[str | None], compute: Callable[[], T]) -> T:
        """`key` has a name, and the `fingerprint` of each file that `compute` reads. A `dict` is kept as plain data."""
        parts = list(key)
        if self._path is None or None in parts:
            return compute()
        name = "\0".join([self._release, *map(str, parts)])
        if name in self._stored:
            with contextlib.suppress(ShapeError):
                self._used[name] = data = self._stored[name]
                return cast(T, data if kind is dict else decode(kind, data, "the cache"))
        value = compute()
        self._used[name] = value if kind is dict else encode(value)
        return value

    def save(self, deadline: Deadline) -> None:
        path, used = self._path, dict(self._used)
        if path is None or used.keys() <= self._stored.keys():
            return
        entries = [*used.items(), *(entry for entry in self._stored.items() if entry[0] not in used)]
        with contextlib.suppress(OSError, Overdue):
            Task(lambda: _write(path, dict(entries[:_MAX_ENTRIES]))).result(_patience(deadline))


def fingerprint(file: BinaryFile) -> str | None:
    """Differs once the file does. None for a file that may still be being written."""
    identity = _identity(file.status)
    return identity and f"{identity}:{zlib.crc32(file.read_up_to(0, _SAMPLE_BYTES)):x}"


def identity_of(path: str) -> str | None:
    """The same, without opening the file. A missing one has an identity too."""
    try:
        return _identity(os.stat(path))
    except (OSError, ValueError):
        return "absent"


def _patience(deadline: Deadline) -> float:
    return min(_PATIENCE, _SHARE * deadline.left)


def _identity(status: os.stat_result) -> str | None:
    changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    if time.time_ns() - changed < _SETTLED_NS:
        return None
    return f"{status.st_ino:x}:{status.st_size:x}:{status.st_mtime_ns:x}:{status.st_ctime_ns:x}"


def _find() -> tuple[str | None, str, dict[str, Any]]:
    """The file, a mark for this very copy of the doctor, and the entries."""
    import platformdirs

    base = platformdirs.user_cache_dir()
    # The base is never created: with our owner and mode, the engine's user might not be able to write it.
    if not os.path.isabs(base) or not _is_ours(os.stat(base)):
        return None, "", {}
    folders = [*(os.path.join(PACKAGE, name) for name in _OWN_FOLDERS), os.path.dirname(data_file("gpu.toml"))]
    files = (entry.stat() for folder in folders for entry in os.scandir(folder) if entry.is_file())
    own = [*map(_identity, [os.stat(ARCHIVE)] if ARCHIVE else files)]
    if None in own:
        return None, "", {}
    path = os.path.join(base, "vllm-preflight", "files.cache")
    return path, f"{zlib.crc32(repr(own).encode()):x}", _read(path)


def _is_ours(status: os.stat_result, but_not: int = 0) -> bool:
    """On Windows the profile's access list keeps others out."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & but_not)


def _read(path: str) -> dict[str, Any]:
    try:
        with BinaryFile(path) as file:
            is_private = _is_ours(file.status, but_not=stat.S_IWGRP | stat.S_IWOTH)
            data = file.read(0, file.size) if is_private and file.size <= MAX_BYTES else b""
        checksum, _, text = data.partition(b"\n")
        entries = json.loads(text) if checksum == _checksum(text) else None
    except (OSError, FormatError, ValueError, RecursionError):
        return {}
    return entries if isinstance(entries, dict) else {}


def _write(path: str, entries: dict[str, Any]) -> None:
    text = json.dumps(entries, separators=(",", ":")).encode()
    with contextlib.suppress(FileExistsError):
        os.mkdir(os.path.dirname(path), 0o700)
    # No temporary file, which a killed run would leave behind: the checksum guards a reader from half a write.
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(_checksum(text) + b"\n" + text)


def _checksum(text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text)

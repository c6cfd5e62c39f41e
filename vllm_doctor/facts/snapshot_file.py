"""Snapshots on disk. The format is in docs/snapshots.md."""

import json
import time
from typing import Any

from ..base.codec import MAX_DEPTH, ShapeError, decode, encode
from ..base.deadline import Deadline, Overdue, Task
from ..base.errors import UsageError
from ..base.safe_text import redactor
from ..version import __version__
from . import Launch
from .snapshot import FACT_TYPES, Snapshot, Unknown

_FORMAT = "vllm_doctor snapshot"
_FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**20

# Every snapshot has an entry for these, known or not; a file without them would pass by skipping everything.
_ESSENTIAL = ("host", "interpreter", "launch", "install")
_latest: dict[str, tuple[Any, object]] = {}


def dumps(snapshot: Snapshot) -> str:
    redact = redactor()
    entries = snapshot.entries.items()
    document = {
        "format": _FORMAT,
        "version": _FORMAT_VERSION,
        "doctor": __version__,
        "taken": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "facts": {name: encode(value, redact) for name, value in entries if not isinstance(value, Unknown)},
        "unknown": {name: encode(value, redact) for name, value in entries if isinstance(value, Unknown)},
    }
    return json.dumps(document, indent=1) + "\n"


def load(path: str, deadline: Deadline) -> Snapshot:
    try:
        return loads(Task(lambda: _read(path)).result(deadline.left))
    except Overdue:
        reason = f"it could not be read within {deadline.seconds:g} s"
    except OSError as error:
        reason = error.strerror or str(error)
    except ValueError as error:
        reason = str(error)
    raise UsageError(f"cannot use the snapshot {path}: {reason}")


def loads(data: bytes) -> Snapshot:
    return _from_document(_parse(data))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB, the limit for a snapshot")
    return data


class _Unfenced(json.JSONDecoder):
    """For a snapshot that was copied out of a bug report, fence and all."""

    def decode(self, s: str, *_: Any) -> Any:
        return super().decode(s.strip().partition("\n")[2].removesuffix("```") if s.lstrip().startswith("```") else s)


def _parse(data: bytes) -> Any:
    if not data.strip():
        raise ValueError("it is empty")
    try:
        return json.loads(data, cls=_Unfenced)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8, UTF-16 or UTF-32 text, or it is cut short") from None
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    except json.JSONDecodeError as error:
        fault = "cut short or damaged" if _FORMAT in error.doc else "not JSON"
        raise ValueError(f"it is {fault} (line {error.lineno}: {error.msg})") from None


def _from_document(document: Any) -> Snapshot:
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError("it is not a snapshot; make one with 'vllm-doctor snapshot -o FILE'")
    version = decode(int, document.get("version"), "version")
    if version > _FORMAT_VERSION:
        raise ValueError(f"its format version {version} is newer than ours ({_FORMAT_VERSION}); upgrade vllm-preflight")
    if version < 1:
        raise ShapeError(f"there is no format version {version}")
    if not isinstance(document.get("facts"), dict):
        raise ShapeError("facts should be an object")
    entries: dict[str, object] = decode(dict[str, Unknown], document.get("unknown", {}), "unknown")
    for name, value in document["facts"].items():
        entries[name] = _fact(name, value) if name in FACT_TYPES else encode(value)
    for name in _ESSENTIAL:
        if name not in entries:
            raise ShapeError(f"facts.{name} should be present")
    if isinstance(launch := entries["launch"], Launch):
        for name, size in launch.settings._asdict().items():
            if name.endswith(("parallel_size", "nnodes")) and size < 1:
                raise ShapeError(f"facts.launch.settings.{name} should be at least 1")
    return Snapshot(entries)


def _fact(name: str, value: Any) -> object:
    """The nodes of a cluster have most facts alike, and comparing is quicker than decoding."""
    data, fact = _latest.get(name, (None, None))
    if value is None or data != value:
        fact = decode(FACT_TYPES[name], value, f"facts.{name}")
        _latest[name] = value, fact
    return fact

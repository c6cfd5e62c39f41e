"""The header of a safetensors file. The tensors themselves are never read."""

import json
import re
from collections.abc import Callable, Sequence

from ..base.records import Record
from .binary import LFS_POINTER, BinaryFile, FormatError, Truncated, WrongFormat

# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000
_LENGTH_BYTES = 8
_TAIL_BYTES = 256
_LAST_OFFSET = re.compile(rb'"data_offsets": ?\[\d+, ?(\d{1,20})\]')


class Tensor(Record):
    name: str
    dtype: str
    size: int
    shape: Sequence[object] = ()


class Safetensors:
    def __init__(self, file: BinaryFile) -> None:
        self._file = file
        start = file.read_up_to(0, 32)
        if start.startswith(LFS_POINTER.encode()):
            raise WrongFormat("is a Git LFS pointer")
        if len(start) <= _LENGTH_BYTES:
            raise Truncated(f"has only {file.size} bytes")
        self.header_bytes = int.from_bytes(start[:_LENGTH_BYTES], "little")
        if self.header_bytes > _MAX_HEADER_BYTES or not start[_LENGTH_BYTES:].lstrip().startswith(b"{"):
            raise WrongFormat("is not a safetensors file")
        self.data_bytes = file.size - _LENGTH_BYTES - self.header_bytes
        if self.data_bytes < 0:
            raise Truncated("is cut short inside its header")

    def looks_whole(self) -> bool:
        """Writers list tensors in the order of their data, so the last one usually ends where the file does."""
        length = min(_TAIL_BYTES, self.header_bytes)
        ends = _LAST_OFFSET.findall(self._file.read(_LENGTH_BYTES + self.header_bytes - length, length))
        return bool(ends) and int(ends[-1]) == self.data_bytes

    def tensors(self) -> list[Tensor]:
        """Raises unless they fill the file exactly, as the real reader does."""
        tensors, end = _parsed(self._file.read(_LENGTH_BYTES, self.header_bytes))
        if end > self.data_bytes:
            raise Truncated(f"is cut short: it has {self.data_bytes:,} of {end:,} bytes of tensors")
        if end < self.data_bytes:
            raise FormatError(f"has {self.data_bytes - end:,} bytes after its last tensor")
        return tensors

    def outline(self, bulk: str, alike: Callable[[str], object]) -> list[Tensor]:
        """The same, ten times as fast: one tensor stands for all that have `bulk` in their names.

        That needs the usual, compact header, and `alike` has to give one answer for the starts of those names.
        """
        header, word = self._file.read(_LENGTH_BYTES, self.header_bytes).rstrip(), bulk.encode()
        entries = header[2:-2].split(b'},"')
        starts = {entry[: entry.find(word)] for entry in entries if word in entry}
        is_compact = header.count(b'"data_offsets":') == len(entries) - header.count(b'"__metadata__":')
        if not is_compact or len({alike(start.decode(errors="replace") + bulk) for start in starts}) != 1:
            return self.tensors()
        sample, others = next(entry for entry in entries if word in entry), [e for e in entries if word not in e]
        *listed, one = _parsed(b'{"' + b'},"'.join([*others, sample]) + b"}}")[0]
        return [*listed, one._replace(size=self.data_bytes - sum(tensor.size for tensor in listed))]


def _parsed(text: bytes) -> tuple[list[Tensor], int]:
    """The tensors, and where the last one ends."""
    tensors, ends = [], []
    try:
        header = json.loads(text)
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = map(int, entry["data_offsets"])
            tensors.append(Tensor(name, str(entry["dtype"]), end - start, [*entry.get("shape", ())]))
            ends.append(end)
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError):
        raise FormatError("has a damaged header") from None
    return tensors, max(ends, default=0)

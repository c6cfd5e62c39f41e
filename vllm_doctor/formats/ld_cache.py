"""glibc's /etc/ld.so.cache."""

import os
import struct

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_BYTES, _ENTRY = 48, struct.Struct("<4xII4xQ")


class LdCache:
    """Empty if there is no such file."""

    def __init__(self, path: str = "/etc/ld.so.cache") -> None:
        try:
            with open(path, "rb") as file:
                data = file.read(2**23)
        except OSError:
            data = b""
        self._data = data = data[data.find(_MAGIC) :] if _MAGIC in data else b""
        count = min(int.from_bytes(data[20:24], "little"), max(0, len(data) - _HEADER_BYTES) // _ENTRY.size)
        self._starts: dict[bytes, list[int]] = {}
        for name, path_at, _ in _ENTRY.iter_unpack(data[_HEADER_BYTES : _HEADER_BYTES + count * _ENTRY.size]):
            self._starts.setdefault(data[name : data.find(b"\0", name)], []).append(path_at)

    def paths(self, name: str) -> list[str]:
        """The files of that name, of any architecture."""
        starts = self._starts.get(os.fsencode(name), ())
        return [os.fsdecode(self._data[start : self._data.find(b"\0", start)]) for start in starts]

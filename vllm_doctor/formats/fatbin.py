"""The table of contents of the GPU code that nvcc embeds in a library.

The section is a run of containers, one for each compiled source file. A container holds an entry for each target.
Only headers are read: the payloads are most of a gigabyte.
"""

import functools
import struct
import time

from ..base.records import Record
from .binary import BinaryFile, FormatError, Section, SharedObject

MAX_ENTRIES = 200_000

_CONTAINER = struct.Struct("<I2xHQ")
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_MAGIC = 0xBA55ED50
_PTX, _MACHINE_CODE = 1, 2
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
_ALIGNMENT = 8
_PADDING_READ = 4096
# In seconds: between a read from memory and one from the fastest disks.
_SLOW_READ = 10e-6


class Entry(Record):
    """`target` is such as `90a`. `ptx_isa` is None for machine code."""

    target: str
    ptx_isa: tuple[int, int] | None


def section_of(library: SharedObject) -> Section | None:
    # PE cuts section names to eight characters.
    sections = library.sections or {}
    return sections.get(".nv_fatbin") or sections.get(".nv_fatb")


def containers(file: BinaryFile, section: Section, sample: int = MAX_ENTRIES) -> list[list[Entry]]:
    """Each container's entries. Of many more than `sample`, about that many are read, and stand for their neighbours.

    A header tells where the next one is, so one container is a chain of dependent reads. All chains advance in step,
    which lets a cold disk fetch their next headers at the same time. From the page cache, asking for that would cost
    as much as reading.
    """
    began = time.perf_counter()
    extents, budget = _extents(file, section)
    is_cold = time.perf_counter() - began > len(extents) * _SLOW_READ
    step = max(1, len(extents) // sample)
    chains = [(start, stop, list[Entry]()) for start, stop in extents[::step]]
    found = [chains[index // step][2] for index in range(len(extents))]
    while chains := [chain for chain in chains if chain[0] < chain[1]]:
        budget = _spend(budget, len(chains))
        if is_cold:
            for position, _, _ in chains:
                file.prefetch(position, _ENTRY.size)
        for index, (position, stop, entries) in enumerate(chains):
            kind, header_size, size, minor, major, arch, flags = file.unpack(_ENTRY, position)
            following = position + header_size + size
            if header_size < _ENTRY.size or following > stop:
                raise _garbled(position)
            if kind in (_PTX, _MACHINE_CODE):
                entries.append(_entry(kind, arch, flags, major, minor))
            chains[index] = following, stop, entries
    return found


def _extents(file: BinaryFile, section: Section) -> tuple[list[tuple[int, int]], int]:
    """Where each container's entries start and stop, and how many more headers may be read."""
    extents = []
    position, end = section.offset, section.offset + section.size
    budget = MAX_ENTRIES
    while position + _CONTAINER.size <= end:
        budget = _spend(budget, 1)
        magic, header_size, size = file.unpack(_CONTAINER, position)
        if magic == 0:
            # Linkers pad between containers.
            padding = file.read(position, min(_PADDING_READ, end - position))
            zeros = len(padding) - len(padding.lstrip(b"\0"))
            position += max(_ALIGNMENT, zeros - zeros % _ALIGNMENT)
            continue
        stop = position + header_size + size
        if magic != _MAGIC or header_size < _CONTAINER.size or stop > end:
            raise _garbled(position)
        extents.append((position + header_size, stop))
        position = stop + -(stop - section.offset) % _ALIGNMENT
    return extents, budget


@functools.lru_cache(256)
def _entry(kind: int, arch: int, flags: int, major: int, minor: int) -> Entry:
    """A library has thousands, of a dozen kinds."""
    suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
    return Entry(f"{arch}{suffix}", (major, minor) if kind == _PTX else None)


def _garbled(position: int) -> FormatError:
    return FormatError(f"its GPU code is garbled at byte {position:,}")


def _spend(budget: int, reads: int) -> int:
    if reads > budget:
        raise FormatError(f"its GPU code has more than {MAX_ENTRIES:,} entries")
    return budget - reads

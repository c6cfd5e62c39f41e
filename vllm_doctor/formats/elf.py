"""The headers of a 64-bit little-endian ELF shared library."""

import struct

from .binary import BinaryFile, FormatError, Section, SharedObject, c_string

MAGIC = b"\x7fELF"

_HEADER = struct.Struct("<4xBB12xH12xQQ6xHHHHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_SECTION = struct.Struct("<IIQ8xQQ24x")
_DYNAMIC = struct.Struct("<qQ")
_MACHINES = {62: "x86_64", 183: "aarch64"}
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NULL, _DT_NEEDED, _DT_STRTAB = 0, 1, 5
_SHT_NOBITS, _SHF_COMPRESSED = 8, 0x800
_MAX_NEEDED = 1000


def read(file: BinaryFile) -> SharedObject:
    (bits, order, machine, segments_at, sections_at, segment_size, segment_count, section_size, section_count,
     names_index) = file.unpack(_HEADER, 0)  # fmt: skip
    if (bits, order) != (2, 1):
        return SharedObject(None, None)
    if segment_count and segment_size != _SEGMENT.size:
        raise FormatError("its program headers have the wrong size")
    segments = list(_SEGMENT.iter_unpack(file.read(segments_at, segment_count * _SEGMENT.size)))
    file.require(max((offset + size for kind, offset, _, size in segments if kind == _PT_LOAD), default=0))

    # The loader never reads the section table, so a file that lacks only that still loads.
    table_size = section_count * _SECTION.size
    has_table = section_size == _SECTION.size and names_index < section_count and sections_at + table_size <= file.size
    sections = _sections(file, file.read(sections_at, table_size), names_index) if has_table else None
    return SharedObject(_MACHINES.get(machine), sections, _needed(file, segments))


def _sections(file: BinaryFile, table: bytes, names_index: int) -> dict[str, Section] | None:
    rows = list(_SECTION.iter_unpack(table))
    *_, names_at, names_size = rows[names_index]
    if names_at + names_size > file.size:
        return None
    names = file.read(names_at, names_size)
    return {
        c_string(names, name): Section(offset, size)
        for name, kind, flags, offset, size in rows
        if kind != _SHT_NOBITS and not flags & _SHF_COMPRESSED and offset + size <= file.size
    }


def _needed(file: BinaryFile, segments: list[tuple[int, int, int, int]]) -> tuple[str, ...]:
    entries: list[tuple[int, int]] = []
    for kind, offset, _, size in segments:
        if kind == _PT_DYNAMIC:
            entries = list(_DYNAMIC.iter_unpack(file.read(offset, size - size % _DYNAMIC.size)))
            break
    tags = [tag for tag, _ in entries]
    entries = entries[: tags.index(_DT_NULL)] if _DT_NULL in tags else entries
    strings = dict(entries).get(_DT_STRTAB, -1)
    for kind, offset, address, size in segments:
        if kind == _PT_LOAD and address <= strings < address + size:
            starts = [offset + strings - address + value for tag, value in entries if tag == _DT_NEEDED][:_MAX_NEEDED]
            return tuple(c_string(file.read(at, min(256, file.size - at)), 0) for at in starts if at < file.size)
    return ()

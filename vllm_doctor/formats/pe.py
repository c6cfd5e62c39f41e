"""The headers of a Windows DLL or .pyd."""

import struct

from .binary import BinaryFile, Section, SharedObject, WrongFormat, c_string

MAGIC = b"MZ"

_HEADER_OFFSET = struct.Struct("<60xI")
_HEADER = struct.Struct("<4sHH12xH2x")
_SECTION = struct.Struct("<8sIIII16x")
# A 64-bit optional header, up to the address of the import table.
_IMPORT_TABLE = struct.Struct("<H118xI")
_IMPORT = struct.Struct("<12xI4x")
_PE32_PLUS = 0x20B
_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64"}
_MAX_IMPORTS = 1000

_Row = tuple[bytes, int, int, int, int]


def read(file: BinaryFile) -> SharedObject:
    (header_at,) = file.unpack(_HEADER_OFFSET, 0)
    signature, machine, section_count, optional_size = file.unpack(_HEADER, header_at)
    if signature != b"PE\0\0":
        raise WrongFormat("it has no PE signature")
    optional_at = header_at + _HEADER.size
    rows: list[_Row] = list(_SECTION.iter_unpack(file.read(optional_at + optional_size, section_count * _SECTION.size)))
    file.require(max((offset + size for *_, size, offset in rows), default=0))
    # The size on disk is rounded up; the virtual size is the true one.
    sections = {c_string(name, 0): Section(offset, min(size, used or size)) for name, used, _, size, offset in rows}
    needed = _imports(file, optional_at, rows) if optional_size >= _IMPORT_TABLE.size else ()
    return SharedObject(_MACHINES.get(machine), sections, needed)


def _imports(file: BinaryFile, optional_at: int, rows: list[_Row]) -> tuple[str, ...]:
    def at_address(address: int, limit: int) -> bytes:
        for _, _, start, size, offset in rows:
            if start <= address < start + size:
                return file.read(offset + address - start, min(limit, start + size - address))
        return b""

    kind, table_address = file.unpack(_IMPORT_TABLE, optional_at)
    table = at_address(table_address, _MAX_IMPORTS * _IMPORT.size) if kind == _PE32_PLUS and table_address else b""
    names = []
    for (name_address,) in _IMPORT.iter_unpack(table[: len(table) - len(table) % _IMPORT.size]):
        if not name_address:
            break
        names.append(c_string(at_address(name_address, 256), 0))
    return tuple(names)

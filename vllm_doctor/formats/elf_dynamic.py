"""What the dynamic loader reads of a 64-bit little-endian ELF file: needs, search paths, versions and symbols."""

import functools
import struct
from collections.abc import Callable, Container, Iterator

from ..base.records import Record
from . import elf
from .binary import BinaryFile, FormatError

_NEEDED, _HASH, _STRTAB, _SYMTAB, _SONAME, _RPATH, _RUNPATH = 1, 4, 5, 6, 14, 15, 29
_GNU_HASH, _VERSYM, _VERDEF, _VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_SYMBOL, _HASH_HEADER = struct.Struct("<IBxH16x"), struct.Struct("<III4x")
_NEED, _NEED_AUX, _DEFINITION = struct.Struct("<2xHIII"), struct.Struct("<IHHII"), struct.Struct("<8xI4xI")
_WORD, _OLD_HASH_HEADER = struct.Struct("<I"), struct.Struct("<II")
_WEAK_VERSION, _GLOBAL = 2, 1
_MAX_ENTRIES, _MAX_TEXT = 1000, 2**13


class Version(Record):
    library: str
    name: str
    weak: bool


@functools.lru_cache(maxsize=4096)
def _gnu_hash(name: str) -> int:
    value = 5381
    for byte in name.encode("latin-1"):
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


@functools.lru_cache(maxsize=4096)
def _old_hash(name: str) -> int:
    value = 0
    for byte in name.encode("latin-1"):
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


class Dynamic:
    """Holds on to the open file."""

    def __init__(self, file: BinaryFile) -> None:
        self._file = file
        self.machine, self._segments = elf.segments(file)
        entries = elf.dynamic_entries(file, self._segments)
        self._tags = dict(entries)
        self._strings, self._hash = self._table(_STRTAB), self._table(_GNU_HASH)
        self._hash_header = file.unpack(_HASH_HEADER, self._hash) if self._hash else None
        self._old_hash = 0 if self._hash else self._table(_HASH)
        self.may_define = functools.cache(self._may_define)  # Extensions need much the same symbols.
        self.needed = [self._string(value) for tag, value in entries if tag == _NEEDED][:_MAX_ENTRIES]
        self.soname, self.rpath, self.runpath = (
            self._string(self._tags[tag]) if tag in self._tags else None for tag in (_SONAME, _RPATH, _RUNPATH)
        )

    def _table(self, tag: int) -> int:
        return elf.file_offset(self._segments, self._tags.get(tag, -1)) or 0

    def _string(self, index: int) -> str:
        for size in (256, _MAX_TEXT):
            text, ended, _ = self._file.read_up_to(self._strings + index, size).partition(b"\0")
            if ended:
                return text.decode("latin-1")
        raise FormatError("it has a name without an end")

    def _chain(self, start: int, layout: struct.Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Records whose last field leads to the next."""
        for _ in range(_MAX_ENTRIES if start else 0):
            record = self._file.unpack(layout, start)
            yield start, record
            if not record[-1]:
                return
            start += record[-1]

    def needed_versions(self, met: Callable[[str], Container[int]] = lambda library: ()) -> dict[int, Version]:
        """By the number that symbols refer to them with. `met` gives the hashes of a library's to leave out."""
        versions = {}
        for start, (_, file, first, _) in self._chain(self._table(_VERNEED), _NEED):
            left_out = met(library := self._string(file))
            for _, (name_hash, flags, number, name, _) in self._chain(start + first, _NEED_AUX):
                if name_hash not in left_out:
                    versions[number] = Version(library, self._string(name), bool(flags & _WEAK_VERSION))
        return versions

    @functools.cached_property
    def defined_versions(self) -> set[int]:
        """The hashes of their names, which the loader too compares first."""
        return {name_hash for _, (name_hash, _) in self._chain(self._table(_VERDEF), _DEFINITION)}

    def undefined(self, skipped_versions: set[int]) -> list[str]:
        """The symbols that it cannot load without. With GNU's hash table, they come before the hashed ones."""
        header = self._hash_header or (
            self._file.unpack(_OLD_HASH_HEADER, self._old_hash) if self._old_hash else (0, 0)
        )
        count = header[1]
        symbols = _SYMBOL.iter_unpack(self._file.read(self._table(_SYMTAB), count * _SYMBOL.size))
        table = self._table(_VERSYM)
        versions = struct.unpack(f"<{count}H", self._file.read(table, 2 * count)) if table else [0] * count
        return [
            self._string(name)
            for (name, info, section), version in zip(symbols, versions, strict=True)
            if name and not section and info >> 4 == _GLOBAL and version not in skipped_versions
        ]

    def _may_define(self, name: str) -> bool:
        """A rare yes is wrong, as GNU's table is asked for the hash alone; a no never is."""
        if self._old_hash:
            return self._in_old_table(name)
        if not self._hash_header or not self._hash_header[0]:
            return False
        symbol_hash = _gnu_hash(name)
        buckets, first_symbol, bloom_words = self._hash_header
        buckets_at = self._hash + _HASH_HEADER.size + 8 * bloom_words
        [index] = self._file.unpack(_WORD, buckets_at + 4 * (symbol_hash % buckets))
        if index < first_symbol:
            return False
        start = buckets_at + 4 * (buckets + index - first_symbol)
        for [value] in _WORD.iter_unpack(self._file.read(start, min(1024, (self._file.size - start) // 4 * 4))):
            if value | 1 == symbol_hash | 1:
                return True
            if value & 1:
                return False
        return True

    def _in_old_table(self, name: str) -> bool:
        buckets, _ = self._file.unpack(_OLD_HASH_HEADER, self._old_hash)
        words = self._old_hash + _OLD_HASH_HEADER.size
        [index] = self._file.unpack(_WORD, words + 4 * (_old_hash(name) % buckets)) if buckets else (0,)
        for _ in range(_MAX_ENTRIES):
            if index == 0:
                return False
            text, _, section = self._file.unpack(_SYMBOL, self._table(_SYMTAB) + index * _SYMBOL.size)
            if section and self._string(text) == name:
                return True
            [index] = self._file.unpack(_WORD, words + 4 * (buckets + index))
        return True

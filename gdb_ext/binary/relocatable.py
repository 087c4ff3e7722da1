"""Object files and their archives, as a linker reads them: one section at a time.

pyelftools decodes every header and symbol that it passes, which is too slow for that. The benchmark
`eval` has the ratio, and the tests compare the two.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gdb_ext.binary.elf import HEADER_SIZE, SHT_NOBITS, SYMBOL
from gdb_ext.binary.reading import whole_rows
from gdb_ext.errors import BadDataError, InspectError

_SECTION = struct.Struct("<IIQQQQIIQQ")  # Elf64_Shdr.
_RELOCATION = struct.Struct("<QIIq")  # Elf64_Rela: an offset, a type, a symbol and an addend.
_SHT_SYMTAB, _SHT_RELA, _SHT_DYNSYM, _SHT_SYMTAB_SHNDX = 2, 4, 11, 18
_SHF_ALLOC = 2
_PAGE = 4096
_FIRST_RESERVED_SECTION, _SHN_XINDEX = 0xFF00, 0xFFFF
_WEAK = 2
_MAX_EMPTY_SECTION = 1 << 26
_ARCHIVE, _MEMBER_HEADER, _MEMBER_SIZE = b"!<arch>\n/ ", 60, slice(48, 58)
_MAGICS, _FIRST_MEMBER = (b"!<arch>\n", b"!<thin>\n"), 8


class ObjectSymbol(NamedTuple):
    name: bytes
    section: int  # Zero if this file does not define it.
    value: int
    is_local: bool
    is_weak: bool


class ObjectFile:
    _TABLE = _SHT_SYMTAB

    def __init__(self, data: bytes, path: str) -> None:
        self.path = path
        self._data = data
        self._symbols: dict[int, ObjectSymbol] = {}
        if not data.startswith(b"\x7fELF\x02\x01") or len(data) < HEADER_SIZE + _SECTION.size:
            raise BadDataError(f"{path} is not an object file")
        start, count = struct.unpack_from("<Q12xH", data, 40)
        if not count:  # A number too large for the header is the size of the first section.
            count = int.from_bytes(data[start + 32 : start + 40], "little")
        self._sections = list(whole_rows(_SECTION, data[start : start + _SECTION.size * count]))
        table = next((row for row in self._sections if row[1] == self._TABLE), None)
        if table is None or table[6] >= len(self._sections):
            raise BadDataError(f"{path} has no symbols")
        self._table, self._first_global = self._bytes(table), table[7]
        self._names = self._bytes(self._sections[table[6]])
        self._relocations = {row[7]: row for row in self._sections if row[1] == _SHT_RELA}
        wide = (row for row in self._sections if row[1] == _SHT_SYMTAB_SHNDX)
        self._wide_sections = next(map(self._bytes, wide), b"")

    def _bytes(self, header: tuple[int, ...]) -> bytes:
        _, kind, _, _, offset, size = header[:6]
        if kind == SHT_NOBITS:
            return bytes(min(size, _MAX_EMPTY_SECTION))
        if offset + size > len(self._data):
            raise BadDataError(f"{self.path} is damaged")
        return self._data[offset : offset + size]

    def _header(self, section: int) -> tuple[int, ...]:
        if not 0 < section < len(self._sections):
            raise BadDataError(f"{self.path} is damaged")
        return self._sections[section]

    def section(self, number: int) -> tuple[bytes, int]:
        """Return a section's contents and its alignment."""
        header = self._header(number)
        return self._bytes(header), header[8]

    def size_of(self, section: int) -> int:
        return min(self._header(section)[5], max(len(self._data), _MAX_EMPTY_SECTION))

    def relocations(self, section: int) -> Iterator[tuple[int, int, ObjectSymbol, int]]:
        """Yield the offset, type, symbol and addend of each relocation in a section."""
        if header := self._relocations.get(section):
            for offset, kind, symbol, addend in whole_rows(_RELOCATION, self._bytes(header)):
                yield offset, kind, self._symbols.get(symbol) or self._symbol(symbol), addend

    def _symbol(self, number: int) -> ObjectSymbol:
        if SYMBOL.size * (number + 1) > len(self._table):
            raise BadDataError(f"{self.path} is damaged")
        name, info, _, section, value, _ = SYMBOL.unpack_from(self._table, SYMBOL.size * number)
        if section == _SHN_XINDEX:
            section = int.from_bytes(self._wide_sections[4 * number : 4 * number + 4], "little")
        elif section >= _FIRST_RESERVED_SECTION:
            section = 0
        if section and value > self.size_of(section):
            raise BadDataError(f"{self.path} is damaged")
        symbol = self._symbols[number] = ObjectSymbol(
            self._names[name : self._names.find(0, name)],
            section and self._part_with(section),
            value,
            number < self._first_global,
            info >> 4 == _WEAK,
        )
        return symbol

    def _part_with(self, section: int) -> int:
        """Return the number under which a linker gets the contents of a section."""
        return section

    @cached_property
    def defined(self) -> dict[bytes, ObjectSymbol]:
        """The global symbols that this file defines."""
        numbers = range(self._first_global, len(self._table) // SYMBOL.size)
        return {symbol.name: symbol for symbol in map(self._symbol, numbers) if symbol.section}


class SharedObject(ObjectFile):
    """A shared library. Its sections cannot be moved apart, so they are given as one, number 1."""

    _TABLE = _SHT_DYNSYM

    @cached_property
    def _loaded(self) -> list[tuple[int, ...]]:
        return [row for row in self._sections if row[2] & _SHF_ALLOC]

    @cached_property
    def _size(self) -> int:
        size = max((row[3] + row[5] for row in self._loaded), default=0)
        if size > len(self._data) + _MAX_EMPTY_SECTION:
            raise BadDataError(f"{self.path} is damaged")
        return size

    def size_of(self, section: int) -> int:
        return self._size

    def _part_with(self, section: int) -> int:
        return 1

    def section(self, number: int) -> tuple[bytes, int]:
        image = bytearray(self._size)
        for header in self._loaded:
            contents, address = self._bytes(header), header[3]
            image[address : address + len(contents)] = contents
        return bytes(image), _PAGE

    def relocations(self, section: int) -> Iterator[tuple[int, int, ObjectSymbol, int]]:
        """A relocation without a symbol is given one for the library's start."""
        start = ObjectSymbol(b"", 1, 0, is_local=True, is_weak=False)
        for header in (row for row in self._loaded if row[1] == _SHT_RELA):
            for offset, kind, symbol, addend in whole_rows(_RELOCATION, self._bytes(header)):
                yield offset, kind, self._symbol(symbol) if symbol else start, addend


class Archive:
    """An archive with GNU's index of symbols. One without that index defines nothing."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._members: dict[int, ObjectFile] = {}
        start = self._read(0, len(_ARCHIVE))
        if not start.startswith(_MAGICS):
            raise BadDataError(f"{path} is not an archive")
        index = self._member(_FIRST_MEMBER) if start == _ARCHIVE else b""
        names_at = 4 + 4 * int.from_bytes(index[:4], "big")
        self._offsets, self._names = index[4:names_at], b"\0" + index[names_at:]

    def _read(self, offset: int, size: int) -> bytes:
        try:
            with open(self.path, "rb") as file:
                file.seek(offset)
                return file.read(min(size, os.fstat(file.fileno()).st_size))
        except OSError as error:
            raise InspectError(f"cannot read {self.path}: {error.strerror}") from None

    def _member(self, offset: int) -> bytes:
        size = self._read(offset, _MEMBER_HEADER)[_MEMBER_SIZE].strip()
        if size.isdigit():
            member = self._read(offset + _MEMBER_HEADER, int(size))
            if len(member) == int(size):
                return member
        raise BadDataError(f"{self.path} is damaged")

    def __contains__(self, symbol: bytes) -> bool:
        return b"\0" + symbol + b"\0" in self._names

    def member_with(self, symbol: bytes) -> ObjectFile | None:
        """Return the object that defines a symbol."""
        position = self._names.find(b"\0" + symbol + b"\0")
        if position < 0:
            return None
        row = 4 * self._names.count(0, 0, position)
        offset = int.from_bytes(self._offsets[row : row + 4], "big")
        if offset not in self._members:
            self._members[offset] = ObjectFile(self._member(offset), self.path)
        return self._members[offset]

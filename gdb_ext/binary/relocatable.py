"""Object files and their archives, as a linker reads them: one section at a time.

pyelftools decodes every header and symbol that it passes, which is too slow for that. The benchmark
`eval` has the ratio, and the tests compare the two.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gdb_ext.binary.elf import HEADER_SIZE, SHT_NOBITS, SYMBOL
from gdb_ext.binary.reading import whole_rows
from gdb_ext.errors import BadDataError, InspectError

_SECTION = struct.Struct("<IIQQQQIIQQ")  # Elf64_Shdr.
_RELOCATION = struct.Struct("<QIIq")  # Elf64_Rela: an offset, a type, a symbol and an addend.
_SHT_SYMTAB, _SHT_RELA = 2, 4
_FIRST_RESERVED_SECTION = 0xFF00
_WEAK = 2
_MAX_EMPTY_SECTION = 1 << 26
_ARCHIVE, _MEMBER_HEADER, _MEMBER_SIZE = b"!<arch>\n/ ", 60, slice(48, 58)
_FIRST_MEMBER = 8


class ObjectSymbol(NamedTuple):
    name: bytes
    section: int  # Zero if this file does not define it.
    value: int
    is_local: bool
    is_weak: bool


class ObjectFile:
    def __init__(self, data: bytes, path: str) -> None:
        self.path = path
        self._data = data
        self._symbols: dict[int, ObjectSymbol] = {}
        if not data.startswith(b"\x7fELF\x02\x01") or len(data) < HEADER_SIZE + _SECTION.size:
            raise BadDataError(f"{path} is not an object file")
        start, count = struct.unpack_from("<Q12xH", data, 40)
        self._sections = list(whole_rows(_SECTION, data[start : start + _SECTION.size * count]))
        table = next((row for row in self._sections if row[1] == _SHT_SYMTAB), None)
        if table is None or table[6] >= len(self._sections):
            raise BadDataError(f"{path} has no symbols")
        self._table, self._first_global = self._bytes(table), table[7]
        self._names = self._bytes(self._sections[table[6]])
        self._relocations = {row[7]: row for row in self._sections if row[1] == _SHT_RELA}

    def _bytes(self, header: tuple[int, ...]) -> bytes:
        _, kind, _, _, offset, size = header[:6]
        if kind == SHT_NOBITS:
            return bytes(min(size, _MAX_EMPTY_SECTION))
        return self._data[offset : offset + size]

    def section(self, number: int) -> tuple[bytes, int]:
        """Return a section's contents and its alignment."""
        if not 0 < number < len(self._sections):
            raise BadDataError(f"{self.path} is damaged")
        return self._bytes(self._sections[number]), self._sections[number][8]

    def relocations(self, section: int) -> Iterator[tuple[int, int, ObjectSymbol, int]]:
        """Yield the offset, type, symbol and addend of each relocation in a section."""
        if header := self._relocations.get(section):
            for offset, kind, symbol, addend in whole_rows(_RELOCATION, self._bytes(header)):
                yield offset, kind, self._symbols.get(symbol) or self._symbol(symbol), addend

    def _symbol(self, number: int) -> ObjectSymbol:
        if SYMBOL.size * (number + 1) > len(self._table):
            raise BadDataError(f"{self.path} is damaged")
        name, info, _, section, value, _ = SYMBOL.unpack_from(self._table, SYMBOL.size * number)
        symbol = self._symbols[number] = ObjectSymbol(
            self._names[name : self._names.find(0, name)],
            section if section < _FIRST_RESERVED_SECTION else 0,
            value,
            number < self._first_global,
            info >> 4 == _WEAK,
        )
        return symbol

    @cached_property
    def defined(self) -> dict[bytes, ObjectSymbol]:
        """The global symbols that this file defines."""
        numbers = range(self._first_global, len(self._table) // SYMBOL.size)
        return {symbol.name: symbol for symbol in map(self._symbol, numbers) if symbol.section}


class Archive:
    """An archive with GNU's index of symbols. One without that index defines nothing."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._members: dict[int, ObjectFile] = {}
        index = self._member(_FIRST_MEMBER) if self._read(0, len(_ARCHIVE)) == _ARCHIVE else b""
        names_at = 4 + 4 * int.from_bytes(index[:4], "big")
        self._offsets, self._names = index[4:names_at], b"\0" + index[names_at:]

    def _read(self, offset: int, size: int) -> bytes:
        try:
            with open(self.path, "rb") as file:
                file.seek(offset)
                return file.read(size)
        except OSError as error:
            raise InspectError(f"cannot read {self.path}: {error.strerror}") from None

    def _member(self, offset: int) -> bytes:
        size = self._read(offset, _MEMBER_HEADER)[_MEMBER_SIZE].strip()
        if not size.isdigit():
            raise BadDataError(f"{self.path} is damaged")
        return self._read(offset + _MEMBER_HEADER, int(size))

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

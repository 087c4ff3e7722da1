"""Sections and symbols of an ELF file.

This module runs for every file that gdb loads, and merely importing pyelftools would slow gdb's
start. So it is written by hand, and tested against pyelftools.
"""

from __future__ import annotations

import os
import stat
import struct

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.text import decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from gdb_ext.arch.architecture import Architecture

ET_EXEC, ET_DYN, ET_CORE = 2, 3, 4
SHT_NOBITS = 8
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 0x1, 0x2, 0x4, 0x800
STT_FUNC = 2
PT_LOAD, PT_NOTE = 1, 4
PF_X, PF_W = 1, 2

HEADER_SIZE = 64  # Of Elf64_Ehdr.
SYMBOL = struct.Struct("<IBBHQQ")  # Elf64_Sym: name, info, other, section, value and size.
_SYMBOL_VALUE_AT = 8
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")  # Elf64_Phdr, without p_paddr and p_align.
_ZLIB = 1
_SEARCH_STEP = 1 << 20
_COUNT_IS_ELSEWHERE = 0xFFFF  # PN_XNUM: the first section's header has the count of segments.


class Section:
    __slots__ = ("address", "alignment", "flags", "info", "name", "offset", "size", "type")

    def __init__(self, name: str, fields: tuple[int, ...]) -> None:
        self.name = name
        _, self.type, self.flags, self.address, self.offset, self.size = fields[:6]
        self.info, self.alignment = fields[7:9]


class ProgramHeader:
    __slots__ = ("address", "file_size", "flags", "memory_size", "offset", "type")

    def __init__(self, fields: tuple[int, ...]) -> None:
        self.type, self.flags, self.offset, self.address, self.file_size, self.memory_size = fields


class SymbolColumns:
    """The fields of a symbol table, by row. A large table is too slow to unpack row by row."""

    def __init__(self, table: bytes) -> None:
        view = memoryview(table)
        self.name_offsets = view.cast("I")[:: SYMBOL.size // 4]
        self.kinds = table[4 :: SYMBOL.size]
        self.sections = view.cast("H")[3 :: SYMBOL.size // 2]
        self.addresses, self.sizes = view.cast("Q")[1::3], view.cast("Q")[2::3]


class Elf:
    """An open ELF file. It is read and never mapped, so overwriting it cannot crash gdb."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._fd = -1
        self._data: dict[str, bytes] = {}
        self._symbols: dict[str, tuple[int, int] | None] = {}
        try:
            self._fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise InspectError(f"cannot open {path}: {error.strerror}") from None
        self.stat = os.fstat(self._fd)
        header = self.read_file(0, HEADER_SIZE) if stat.S_ISREG(self.stat.st_mode) else b""
        if len(header) < HEADER_SIZE or not header.startswith(b"\x7fELF"):
            raise BadDataError(f"{path} is not an ELF file")
        self._wide = header[4] == 2
        self._order = ">" if header[5] == 2 else "<"
        fields = struct.unpack_from(
            self._order + ("HHIQQQIHHHHHH" if self._wide else "HHIIIIIHHHHHH"), header, 16
        )
        self.type: int = fields[0]
        self.machine: int = fields[1]
        self.entry: int = fields[3]
        self._segment_table: tuple[int, int] = fields[4], fields[9]
        self.all_sections = self._read_sections(fields[5], fields[11], fields[12])
        self.sections = {section.name: section for section in self.all_sections}

    def __del__(self) -> None:
        if self._fd >= 0 and os is not None:  # Modules are emptied as Python exits.
            os.close(self._fd)

    def architecture(self) -> Architecture:
        """Return the processor that the file is built for. Raises InspectError if unsupported."""
        from gdb_ext.arch.processors import OTHER_NAMES, SUPPORTED

        if self._wide and self._order == "<" and self.machine in SUPPORTED:
            return SUPPORTED[self.machine]
        name = OTHER_NAMES.get(self.machine, f"ELF machine {self.machine}")
        supported = " or ".join(arch.name for arch in SUPPORTED.values())
        raise InspectError(f"{self.path} is built for {name}; only {supported} is supported")

    def _read_sections(self, offset: int, count: int, names_index: int) -> list[Section]:
        shape = struct.Struct(self._order + ("IIQQQQIIQQ" if self._wide else "10I"))
        if not offset:
            return []
        table = self.read_file(offset, max(count, 1) * shape.size)
        if len(table) < max(count, 1) * shape.size:
            if self.type == ET_CORE:
                return []
            raise BadDataError(f"{self.path} is truncated: its section table is missing")
        headers = list(shape.iter_unpack(table))
        if names_index >= len(headers):
            return [Section("", headers[0])] if self.type == ET_CORE else []
        names = self.read_file(*headers[names_index][4:6])
        return [Section(string_at(names, header[0]), header) for header in headers]

    def read_file(self, offset: int, size: int) -> bytes:
        """Read at most `size` bytes; a damaged size allocates no more than the file holds."""
        size = min(size, self.stat.st_size - offset)
        return os.pread(self._fd, size, offset) if size > 0 else b""

    def read(self, address: int, size: int) -> bytes:
        """Read by link-time address, stopping at the end of the section."""
        for section in self.all_sections:
            into = address - section.address
            if 0 <= into < section.size and section.flags & SHF_ALLOC:
                if section.type == SHT_NOBITS:
                    return b""
                return self.read_file(section.offset + into, min(size, section.size - into))
        return b""

    def has(self, name: str) -> bool:
        section = self.sections.get(name)
        return section is not None and section.type != SHT_NOBITS and section.size > 0

    def data(self, name: str) -> bytes:
        """Return the whole of a section, decompressed; empty if the file lacks it."""
        if name not in self._data:
            self._data[name] = self._load(name)
        return self._data[name]

    def part(self, name: str, offset: int, size: int) -> bytes:
        """Return part of a section, without reading the rest where that can be avoided."""
        section = self.sections.get(name)
        if section is None or section.flags & SHF_COMPRESSED or name in self._data:
            return self.data(name)[offset : offset + size]
        return self.read_file(section.offset + offset, min(size, section.size - offset))

    def find_last(self, name: str, needle: bytes) -> int:
        """Return the address of some bytes in a section, or zero. The section is not kept."""
        section = self.sections.get(name)
        if section is None or not self.has(name):
            return 0
        for offset in reversed(range(0, min(section.size, self.stat.st_size), _SEARCH_STEP)):
            found = self.part(name, offset, _SEARCH_STEP + len(needle)).find(needle)
            if found >= 0:
                return section.address + offset + found
        return 0

    def constant_sections(self) -> list[Section]:
        """Return .rodata and its like. mold keeps strings in sections of their own."""
        return [section for section in self.all_sections if section.name.startswith(".rodata")]

    def constants(self) -> bytes:
        """Return the contents of all the constant sections, to be searched for strings."""
        return b"\0".join(self.data(section.name) for section in self.constant_sections())

    def forget_data(self, *names: str) -> None:
        """Free some of the sections that `data` has cached, or else all."""
        for name in names or list(self._data):
            self._data.pop(name, None)

    def _load(self, name: str) -> bytes:
        if self.has(name):
            section = self.sections[name]
            raw = self.read_file(section.offset, section.size)
            if not section.flags & SHF_COMPRESSED:
                return raw
            method, size = int.from_bytes(raw[:4], "little"), int.from_bytes(raw[8:16], "little")
            return _expand(name, method, raw[24:], size)
        if name.startswith(".debug") and self.has(".z" + name[1:]):
            raw = self._load(".z" + name[1:])
            return _expand(name, _ZLIB, raw[12:], int.from_bytes(raw[4:12], "big"))
        return b""

    def segments(self) -> list[ProgramHeader]:
        offset, count = self._segment_table
        if count == _COUNT_IS_ELSEWHERE and self.all_sections:
            count = self.all_sections[0].info
        table = self.read_file(offset, count * _SEGMENT.size)
        table = table[: len(table) - len(table) % _SEGMENT.size]
        return [ProgramHeader(fields) for fields in _SEGMENT.iter_unpack(table)]

    def build_id(self) -> str:
        """Return the build id in hexadecimal; empty if the file has none."""
        for _, _, description in notes(self.data(".note.gnu.build-id")):
            return description.hex()
        return ""

    def symbol_tables(self) -> tuple[bytes, bytes]:
        """Return the fullest symbol table and its strings."""
        table, names = (".symtab", ".strtab") if self.has(".symtab") else (".dynsym", ".dynstr")
        entries = self.data(table)
        return entries[: len(entries) - len(entries) % SYMBOL.size], self.data(names)

    def symbol(self, name: str) -> tuple[int, int] | None:
        """Return the address and size of a defined symbol, found without decoding the table."""
        if name not in self._symbols:
            self._symbols[name] = self._search_symbol(encode(name) + b"\0")
        return self._symbols[name]

    def _search_symbol(self, name: bytes) -> tuple[int, int] | None:
        if not self.has(".symtab") and self.has(".gnu.hash"):
            from gdb_ext.binary.gnu_hash import exported_symbol

            return exported_symbol(self.part, name)
        table, names = self.symbol_tables()
        for name_at in _occurrences(names, name):
            for position in _occurrences(table, name_at.to_bytes(4, "little")):
                if position % SYMBOL.size == 0:
                    _, _, _, section, address, size = SYMBOL.unpack_from(table, position)
                    if section:
                        return address, size
        return None

    def symbols_ending(self, suffix: str) -> Iterator[tuple[str, int]]:
        """Yield the name and address of each defined symbol with this suffix."""
        table, names = self.symbol_tables()
        # The linker may store one name as the tail of another.
        starts = {
            start
            for position in _occurrences(names, encode(suffix) + b"\0")
            for start in range(names.rfind(b"\0", 0, position) + 1, position + 1)
        }
        if not starts:
            return
        for name_at, _, _, section, address, _ in SYMBOL.iter_unpack(table):
            if name_at in starts and section:
                yield string_at(names, name_at), address

    def symbols_at(self, address: int) -> Iterator[str]:
        """Yield the name of each symbol whose value is exactly this address."""
        if not 0 <= address < 1 << 64:
            return
        table, names = self.symbol_tables()
        for position in _occurrences(table, address.to_bytes(8, "little")):
            if position % SYMBOL.size == _SYMBOL_VALUE_AT:
                yield string_at(names, SYMBOL.unpack_from(table, position - _SYMBOL_VALUE_AT)[0])


def string_at(table: bytes, offset: int) -> str:
    """Return the string at an offset in a string table; empty if it has no end."""
    end = table.find(b"\0", offset)
    return decode(table[offset:end]) if end >= 0 else ""


def notes(data: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """Yield the owner, type and description of each note in a note section."""
    position = 0
    while position + 12 <= len(data):
        name_size, size, kind = struct.unpack_from("<III", data, position)
        start = position + 12 + (name_size + 3 & ~3)
        owner = data[position + 12 : position + 12 + name_size].rstrip(b"\0")
        yield owner, kind, data[start : start + size]
        position = start + (size + 3 & ~3)


def _occurrences(haystack: bytes, needle: bytes) -> Iterator[int]:
    position = haystack.find(needle)
    while position >= 0:
        yield position
        position = haystack.find(needle, position + 1)


def _expand(name: str, method: int, packed: bytes, size: int) -> bytes:
    from gdb_ext.binary.compression import expand

    return expand(name, method, packed, size)

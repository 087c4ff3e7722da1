"""A file's code and data as they would be if it were loaded at its link-time addresses.

Relocations are not left to pyelftools. Frames and values depend on them, and it would take 0.4 s
over the 61,000 of GHC's `base`.
"""

from __future__ import annotations

import struct
from bisect import bisect_right

from gdb_ext.binary.elf import ET_DYN, SHF_ALLOC, SHF_EXECINSTR, SYMBOL, Elf
from gdb_ext.binary.reading import whole_rows
from gdb_ext.text import decode

_RELOCATION = struct.Struct("<QIIq")  # Elf64_Rela, with its type and its symbol apart.
_SLOT = struct.Struct("<Q")
_MAX_STRING = 4096


class LinkedData:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        loaded = [
            section
            for section in elf.all_sections
            if section.flags & SHF_ALLOC and elf.has(section.name)
        ]
        self._sections = sorted(loaded, key=lambda section: section.address)
        self._starts = [section.address for section in self._sections]
        self._data = _relocated_data(elf) if elf.type == ET_DYN else elf.data(".data")
        self._strings: dict[int, str] = {}

    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes, as far as the end of their section."""
        if (number := bisect_right(self._starts, address) - 1) < 0:
            return b""
        name, into = self._sections[number].name, address - self._starts[number]
        if name == ".data":
            return self._data[into : into + size]
        return self._elf.part(name, into, size)

    def is_code(self, address: int) -> bool:
        number = bisect_right(self._starts, address) - 1
        is_executable = number >= 0 and self._sections[number].flags & SHF_EXECINSTR
        return bool(is_executable and self.read(address, 1))

    def string(self, address: int) -> str:
        """Return the C string at an address."""
        if address not in self._strings:
            self._strings[address] = decode(self.read(address, _MAX_STRING).partition(b"\0")[0])
        return self._strings[address]


def relative_pointers(elf: Elf) -> dict[int, int]:
    """Return the link-time value of each pointer with a relative relocation, by its address."""
    relative = elf.architecture().relative_relocation
    rows = whole_rows(_RELOCATION, elf.data(".rela.dyn"))
    return {address: addend % (1 << 64) for address, kind, _, addend in rows if kind == relative}


def offset_table(elf: Elf) -> dict[int, int]:
    """Return the link-time value of each slot in .got that points into this file, by address."""
    data = elf.data(".got")
    if not data:
        return {}
    start = elf.sections[".got"].address
    rows = enumerate(whole_rows(_SLOT, data))
    slots = {start + _SLOT.size * number: value for number, (value,) in rows}
    relative = elf.architecture().relative_relocation
    values = [row[4] for row in whole_rows(SYMBOL, elf.data(".dynsym"))]
    for address, kind, symbol, addend in whole_rows(_RELOCATION, elf.data(".rela.dyn")):
        if address in slots:
            defined = values[symbol] if symbol < len(values) else 0
            slots[address] = defined + addend if defined or kind == relative else 0
    return slots


def _relocated_data(elf: Elf) -> bytes:
    """Return .data with its pointers filled in."""
    arch = elf.architecture()
    pointer_kinds = arch.absolute_relocation, arch.relative_relocation
    data = bytearray(elf.data(".data"))
    start = elf.sections[".data"].address if data else 0
    values = [row[4] for row in whole_rows(SYMBOL, elf.data(".dynsym"))]
    for address, kind, symbol, addend in whole_rows(_RELOCATION, elf.data(".rela.dyn")):
        if 0 <= address - start <= len(data) - 8 and kind in pointer_kinds:
            value = addend + (values[symbol] if symbol < len(values) else 0)
            struct.pack_into("<Q", data, address - start, value % (1 << 64))
    return bytes(data)

"""Looks up an exported symbol in .gnu.hash, which spares reading the symbols and their names."""

from __future__ import annotations

import struct
from collections.abc import Callable

_HEADER = struct.Struct("<III4x")  # The buckets, the first symbol in them, and the filter's words.
_SYMBOL = struct.Struct("<I2xHQQ")  # Of Elf64_Sym: the name, section, value and size.
_LONGEST_CHAIN = 4096


def exported_symbol(read: Callable[[str, int, int], bytes], name: bytes) -> tuple[int, int] | None:
    """Return an address and a size. `name` ends in NUL, and `read` gives a part of a section."""
    header = read(".gnu.hash", 0, _HEADER.size).ljust(_HEADER.size, b"\0")
    buckets, first_symbol, filter_words = _HEADER.unpack(header)
    if not buckets:
        return None
    wanted = 5381
    for byte in name[:-1]:
        wanted = wanted * 33 + byte & 0xFFFFFFFF

    def word(number: int) -> int:
        at = _HEADER.size + 8 * filter_words + 4 * number
        return int.from_bytes(read(".gnu.hash", at, 4), "little")

    start = word(wanted % buckets)
    for number in range(start, start + _LONGEST_CHAIN) if start >= max(first_symbol, 1) else ():
        stored = word(buckets + number - first_symbol)
        row = read(".dynsym", number * _SYMBOL.size, _SYMBOL.size)
        if len(row) < _SYMBOL.size:
            break
        name_at, section, address, size = _SYMBOL.unpack(row)
        if stored | 1 == wanted | 1 and section and read(".dynstr", name_at, len(name)) == name:
            return address, size
        if stored & 1:  # The last of its chain.
            break
    return None

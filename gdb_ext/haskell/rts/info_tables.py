"""Info tables: the bytes before a return address or an entry that describe a frame or object."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from gdb_ext.errors import BadDataError, MemoryFaultError
from gdb_ext.haskell.rts.layout import (
    ARG_BYTECODE,
    ARG_GENERAL,
    ARG_LARGE,
    FRAMES,
    SMALL_BITMAP_SHIFT,
    WORD,
    ClosureType,
)
from gdb_ext.model.memory import Memory

_TABLE = struct.Struct("<QII")  # StgInfoTable in rts/storage/InfoTables.h.
_MAX_FRAME_WORDS = 1 << 20
VARIABLE_SIZE = -1  # What `frame_size` returns if the size is in the frame itself.
# The standard patterns of arguments, by their numbers in rts/storage/FunTypes.h. P is a pointer.
# A dash is a pattern with no fixed words.
_ARGUMENT_PATTERNS = """- - - - N P F D L - - - NN NP PN PP NNN NNP NPN NPP PNN PNP PPN PPP PPPP
    PPPPP PPPPPP PPPPPPP PPPPPPPP""".split()


class InfoTable(NamedTuple):
    address: int
    type: ClosureType
    layout: int
    tag: int  # A constructor's number within its type.

    @property
    def pointers(self) -> int:
        return self.layout & 0xFFFFFFFF

    @property
    def raw_words(self) -> int:
        return self.layout >> 32


class Bitmap(NamedTuple):
    size: int
    raw: int  # A set bit marks a word that is not a live pointer.


def small_bitmap(word: int) -> Bitmap:
    return Bitmap(word % (1 << SMALL_BITMAP_SHIFT), word >> SMALL_BITMAP_SHIFT)


def large_bitmap(memory: Memory, address: int) -> Bitmap:
    size = memory.word(address)
    if size > _MAX_FRAME_WORDS:
        raise BadDataError(f"the bitmap at {address:#x} is damaged")
    return Bitmap(size, memory.unsigned(address + WORD, (size + 63) // 64 * WORD))


class Arguments(NamedTuple):
    size: int  # In words.
    raw: int  # A set bit marks a word that is not a pointer.
    floats: int = 0  # The size in bytes of the only argument, if that is a Float or a Double.
    is_general: bool = False  # No standard pattern fits, so a raw word may be an integer or a real.


def extra_fields_end(entry: int, header: int) -> int:
    """Return where the extra fields of a function's or a constructor's table end.

    Profiling moves those fields further from the entry.
    """
    is_profiling = header != WORD
    return entry - _TABLE.size - (2 * WORD if is_profiling else 0)


def function_arguments(
    number: Callable[[int, int], int], entry: int, header: int
) -> tuple[Arguments, int, int]:
    """Return a function's arguments, its arity, and its slow entry if it has one.

    `number` reads an unsigned integer of some size at an address.
    """
    end = extra_fields_end(entry, header)  # Of StgFunInfoExtraRev in rts/storage/InfoTables.h.
    pattern, arity = number(end - 8, 4), number(end - 4, 4)
    if pattern >= len(_ARGUMENT_PATTERNS) or pattern == ARG_BYTECODE:
        return Arguments(0, 0), arity, 0
    if pattern == ARG_LARGE:
        bitmap = entry + _signed(number(end - 16, 4))
        size = min(number(bitmap, WORD), _MAX_FRAME_WORDS)
        return Arguments(size, number(bitmap + WORD, (size + 7) // 8), is_general=True), arity, 0
    if pattern == ARG_GENERAL:
        slow_entry = entry + _signed(number(end - 24, 4))
        return Arguments(*small_bitmap(number(end - 16, 8)), is_general=True), arity, slow_entry
    letters = _ARGUMENT_PATTERNS[pattern].strip("-")
    floats = {"F": 4, "D": 8}.get(letters, 0)
    return Arguments(len(letters), pattern_bitmaps()[pattern], floats), arity, 0


@cache
def pattern_bitmaps() -> list[int]:
    """Return the bitmap of raw words for each standard pattern of arguments, by its number."""
    bitmaps = []
    for pattern in _ARGUMENT_PATTERNS:
        letters = pattern.strip("-")
        bitmaps.append(sum(1 << slot for slot, letter in enumerate(letters) if letter != "P"))
    return bitmaps


def _signed(offset: int) -> int:
    return offset - (offset >> 31 << 32)


def frame_bitmap(memory: Memory, table: InfoTable) -> Bitmap:
    if table.type == ClosureType.RET_BIG:
        return large_bitmap(memory, table.address + memory.signed(table.address - 16, 4))
    return small_bitmap(table.layout)


class InfoTables:
    """Reads each table once. `is_code` keeps a pointer to data from being taken for a table."""

    def __init__(self, is_code: Callable[[int], bool], code_alignment: int = 1) -> None:
        self._misaligned = code_alignment - 1
        self._is_code = is_code
        self.more_code: list[range] = []  # What has been linked into a sandbox.
        self._tables: dict[int, InfoTable] = {}
        self.frame_sizes: dict[int, int] = {}  # In words, by return address.

    def table(self, memory: Memory, address: int) -> InfoTable | None:
        """Return the table that ends at an address, or None if there is no plausible one."""
        table = self._tables.get(address)
        if table is None and not address & self._misaligned and self._may_be_code(address):
            try:
                layout, kind, tag = _TABLE.unpack(memory.read(address - _TABLE.size, _TABLE.size))
            except MemoryFaultError:
                return None
            if 0 < kind < len(ClosureType):
                table = self._tables[address] = InfoTable(address, ClosureType(kind), layout, tag)
        return table

    def _may_be_code(self, address: int) -> bool:
        return self._is_code(address) or any(address in extent for extent in self.more_code)

    def frame_size(self, memory: Memory, address: int) -> int:
        """Return the words in a frame with this return address; zero if it is no return address."""
        size = self.frame_sizes.get(address)
        if size is None:
            table = self.table(memory, address)
            if table is None or table.type not in FRAMES:
                return 0
            if table.type in (ClosureType.RET_FUN, ClosureType.RET_BCO):
                return VARIABLE_SIZE
            try:
                size = self.frame_sizes[address] = 1 + frame_bitmap(memory, table).size
            except BadDataError:
                return 0
        return size

"""A program's machine code as a whole: its jump tables, and the `-profile` flag that made it."""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import InstructionShape
from gdb_ext.arch.x86_64.description import RIP_OPERAND
from gdb_ext.sml.readers.runtime_tables import RuntimeTables
from gdb_ext.sml.rts.layout import MARKERS, PROFILE_KINDS, THREAD_FUNCTIONS, State

_TAKES_ADDRESS = re.compile(rb"[\x48\x4c]\x8d%s(....)" % RIP_OPERAND, re.DOTALL)
_JUMPS_BY_TABLE = re.compile(rb"\xff\x24[\xc5\xcd\xd5\xdd\xe5\xed\xf5\xfd](....)", re.DOTALL)
_MAX_CASES = 1 << 16
_STORE_CONSTANT = re.compile(rb"(?=\xc7\x05(....)(....))", re.DOTALL)  # movl $n, offset(%rip)
_STORE_SIZE = 10
# Other code follows a call to these at once.
_NEVER_RETURN = ("MLton_bug", "MLton_heapCheckTooLarge", "MLton_allocTooLarge")


class TextSection:
    """The program's text. Positions are offsets in it."""

    def __init__(self, tables: RuntimeTables) -> None:
        self.tables = tables
        self.bytes = tables.code
        self.start = tables.code_start
        self.decoder = x86.InstructionDecoder()
        self.profile = _profile_kind(tables)
        counter = tables.extent("GC_profileInc")[0] if self.profile == "count" else 0
        self.counter = counter - self.start
        self.markers = {tables.extent(name)[0] - self.start for name in MARKERS}
        self.thread_functions = {
            tables.extent(name)[0] - self.start: name for name in THREAD_FUNCTIONS
        }
        self.dead_ends = {tables.extent(name)[0] - self.start for name in _NEVER_RETURN}

    @cached_property
    def _data_starts(self) -> list[int]:
        starts = {
            self.start + match.end() + struct.unpack("<i", match[1])[0]
            for match in _TAKES_ADDRESS.finditer(self.bytes)
        }
        starts.update(struct.unpack("<i", at)[0] for at in _JUMPS_BY_TABLE.findall(self.bytes))
        return sorted(starts)

    def shape_at(self, at: int) -> InstructionShape:
        return self.decoder.decode(self.bytes, at)

    def cases(self, table: int, entry_size: int, within: range) -> Iterator[int]:
        """Yield where a jump table leads. It ends at the next data that any code refers to."""
        after = bisect_right(self._data_starts, table)
        ends = [*self._data_starts[after : after + 1], table + _MAX_CASES * entry_size]
        for entry in range(table, min(ends), entry_size):
            if entry_size == 4:
                case = table + int.from_bytes(self.tables.elf.read(entry, 4), "little", signed=True)
            else:
                case = self.tables.pointer(entry)
            if case - self.start not in within:
                return
            yield case - self.start


def _profile_kind(tables: RuntimeTables) -> str:
    """Return the argument of `-profile`, from the code that sets up gcState.

    A build with exception history counts as `call`.
    """
    if not tables.sources:
        return "no"
    start, size = tables.extent("MLton_main")
    if not size:  # A library is set up by a function that is named after it.
        start, size = tables.code_start, len(tables.code)
    for store in _STORE_CONSTANT.finditer(tables.elf.read(start, size)):
        offset, value = struct.unpack("<iI", store[1] + store[2])
        if start + store.start() + _STORE_SIZE + offset == tables.state + State.PROFILE_KIND:
            return PROFILE_KINDS.get(value, "call")
    return "call"

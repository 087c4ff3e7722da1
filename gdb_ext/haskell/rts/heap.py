"""Reads heap objects. It follows forwarding pointers, so it works during a collection too."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.info_tables import InfoTable, InfoTables, extra_fields_end
from gdb_ext.haskell.rts.layout import TAG_MASK, WORD, ClosureType
from gdb_ext.haskell.versions import Layout
from gdb_ext.model.memory import Memory
from gdb_ext.text import decode

_MAX_FORWARDS = 4
_MAX_NAME = 1024
# The number of bytes on a stack beneath a chunk, by the chunk's address and the next chunk's stack
# pointer. That number cannot change while the chunk lives.
ChunkDepths = dict[tuple[int, int], int]


class Heap:
    def __init__(
        self,
        memory: Memory,
        tables: InfoTables,
        layout: Layout,
        chunk_depths: Callable[[], ChunkDepths] = dict,
    ) -> None:
        self.chunk_depths = chunk_depths  # Returns the depths noted since the last collection.
        self.memory = memory
        self.tables = tables
        self.layout = layout
        self.header = layout.header

    def closure(self, pointer: int) -> tuple[int, InfoTable]:
        """Return an object's untagged address, after any move by the collector, and its table."""
        address = pointer & ~TAG_MASK
        for _ in range(_MAX_FORWARDS):
            header = self.memory.word(address)
            if not header & 1:
                table = self.tables.table(self.memory, header)
                if table is None:
                    break
                return address, table
            address = header & ~TAG_MASK
        raise BadDataError(f"no heap object at {pointer:#x}")

    def find(self, pointer: int, kind: ClosureType) -> int:
        """Return the address of an object of this kind; zero for anything else."""
        try:
            address, table = self.closure(pointer)
        except BadDataError:
            return 0
        return address if table.type == kind else 0

    def description(self, table: InfoTable) -> str:
        """Return a constructor's name as its table has it: `package:Module.Name`."""
        offset = self.memory.signed(extra_fields_end(table.address, self.header) - WORD, 4)
        return decode(self.memory.c_string(table.address + offset, _MAX_NAME))

    def field(self, address: int, offset: int) -> int:
        """Return the word at a byte offset from the end of an object's header."""
        return self.memory.word(address + self.header + offset)

    def slot(self, address: int, number: int) -> int:
        """Return the word with this number after an object's header."""
        return self.memory.word(address + self.header + WORD * number)

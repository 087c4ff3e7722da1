"""Made-up memory that holds info tables and stack chunks."""

import struct

from gdb_ext.errors import MemoryFaultError
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTables
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.versions import series_numbered
from gdb_ext.model.memory import Memory

BASE = 0x10000


def memory_of(data):
    """Memory with these bytes at BASE, and nothing else."""

    def read(address, size):
        if not BASE <= address <= BASE + len(data) - size:
            raise MemoryFaultError(address)
        return bytes(data[address - BASE : address - BASE + size])

    return Memory(read)


class FakeHeap:
    def __init__(self):
        self._data = bytearray()
        self._code = set()

    def add(self, *words):
        address = BASE + len(self._data)
        self._data += struct.pack(f"<{len(words)}Q", *words)
        return address

    def set(self, address, word):
        struct.pack_into("<Q", self._data, address - BASE, word)

    def code(self, kind, layout=0):
        """The address that follows a new info table."""
        address = self.add(layout, kind, 0) + 2 * WORD
        self._code.add(address)
        return address

    def frame(self, kind, slots=0):
        """The words of a frame. Its slots hold a return address, to mislead a careless reader."""
        payload = [self.code(ClosureType.RET_SMALL)] * slots
        if kind == ClosureType.RET_FUN:
            return [self.code(kind), slots, 0, *payload]
        if kind == ClosureType.RET_BCO:
            return [
                self.code(kind),
                self.add(self.code(ClosureType.BCO), 0, 0, 0, 0, slots),
                *payload,
            ]
        if kind == ClosureType.RET_BIG:
            bitmap = [slots, *[0] * (slots // 64 + 1)]
            self.add(*bitmap)
            return [self.code(kind, -WORD * (len(bitmap) + 2) % (1 << 32)), *payload]
        return [self.code(kind, slots), *payload]

    def chunk(self, frames, following=None):
        """A chunk that ends the stack, or else leads to `following`."""
        if following is None:
            last = [self.code(ClosureType.STOP_FRAME)]
        else:
            last = [self.code(ClosureType.UNDERFLOW_FRAME, 1), following]
        words, spare = [word for frame in (*frames, last) for word in frame], [0] * 4
        address = self.add(self.code(ClosureType.STACK), len(spare + words), 0, *spare)
        self.set(address + 2 * WORD, self.add(*words))
        return address

    def heap(self):
        tables = InfoTables(self._code.__contains__)
        return Heap(memory_of(self._data), tables, series_numbered(9, 6).layout)

"""Objects in an SML heap. A pointer is believed only if it leads to a header in that heap."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from gdb_ext.errors import BadDataError
from gdb_ext.model.memory import Memory
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.layout import WORD, ObjectType, State


def is_pointer(word: int) -> bool:
    """Return whether a word is a pointer, and not a constant constructor or a small IntInf."""
    return word % layout.ALIGNMENT == 0


class MltonHeap:
    def __init__(self, memory: Memory, state: int, types: Sequence[ObjectType]) -> None:
        self.memory = memory
        self._state = state
        self.types = types

    @cached_property
    def _areas(self) -> list[range]:
        word, state = self.memory.word, self._state
        statics = self.memory.words(state + State.STATIC_HEAPS, 2 * layout.STATIC_HEAP_COUNT)
        areas = [(word(state + State.HEAP_START), word(state + State.HEAP_SIZE))]
        areas += zip(statics[::2], statics[1::2], strict=True)
        # An empty object at the end of an area has the address just past that area.
        return [range(start, start + size + 1) for start, size in areas]

    def room(self, address: int) -> int:
        """Return the most bytes that an object at an address can have."""
        for area in self._areas:
            if address in area:
                return area.stop - 1 - address
        raise BadDataError(f"{address:#x} is not in the SML heap")

    def type_number(self, address: int) -> int:
        """Return an object's index in `types`. Raise BadDataError if no object starts there."""
        self.room(address)
        header = self.memory.word(address - WORD)
        number = (header & layout.TYPE_MASK) >> 1
        if header != layout.header_of(number) or number >= len(self.types):
            raise BadDataError(f"no SML object starts at {address:#x}")
        return number

    def pointers(self, address: int, kind: ObjectType) -> Sequence[int]:
        """Return the pointers of a normal object, or of the sequence element at `address`."""
        return self.memory.words(address + kind.data_size, kind.pointer_count)

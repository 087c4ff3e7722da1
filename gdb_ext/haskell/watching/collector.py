"""What the collector does with one object, as rts/sm/GC.c and Compact.c let it be seen.

A generation has a word that is first written as its collection starts, and another that is written
when every object has moved, before any memory is used again. Neither is written in a collection of
younger generations alone, so an old object costs nothing in those.
"""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.blocks import descriptor_of
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import TAG_MASK, WORD
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

EPOCH_SYMBOL = "nonmovingMarkEpoch"
_WIPED = b"\xaa" * WORD


class Generation(NamedTuple):
    number: int
    address: int


def generation_of(memory: Memory, address: int) -> Generation:
    generation = memory.word(descriptor_of(address) + layout.BLOCK_GENERATION)
    return Generation(memory.unsigned(generation, 4), generation)


def block_flags(memory: Memory, address: int) -> int:
    return memory.unsigned(descriptor_of(address) + layout.BLOCK_FLAGS, 2)


class Collector:
    """The generations of one process. They lie in an array, which tells the size of each."""

    def __init__(self, addresses: list[int], threaded: bool) -> None:
        self.oldest = Generation(len(addresses) - 1, addresses[-1])
        self._size = addresses[1] - addresses[0] if self.oldest.number else 0
        self._mark = layout.GENERATION_MARK_FROM_END[threaded]

    def start_word(self, generation: Generation) -> int:
        if generation.number == 0:  # The other word would do, but -G1 does not tell the size.
            return generation.address + layout.GENERATION_BLOCKS
        return generation.address + self._size - layout.GENERATION_OLD_THREADS_FROM_END

    def end_word(self, generation: Generation) -> int:
        """The program writes this word too, but only outside collections."""
        return generation.address + layout.GENERATION_NEW_LARGE_WORDS

    @property
    def resized_word(self) -> int:
        """The word that resizeGenerations writes, once it has chosen whether to compact next time.

        That is at the end of a major collection, or under -xn between marking and sweeping.
        """
        return self.oldest.address + layout.GENERATION_MAX_BLOCKS

    def _flag(self, memory: Memory, number: int) -> bool:
        at = self.oldest.address + self._size - self._mark + 4 * number
        return bool(self._size and memory.unsigned(at, 4))

    def compacts(self, memory: Memory) -> bool:
        """Return whether the oldest generation is compacted. -M turns this on as the heap fills."""
        return self._flag(memory, 1)

    def sweeps(self, memory: Memory) -> bool:
        """Return whether the oldest generation is marked and swept, as under -w."""
        return self._flag(memory, 0) and not self.compacts(memory)

    def is_at_rest(self, memory: Memory, address: int) -> bool:
        """Return whether an object is of the oldest generation, and that is not being collected."""
        if not self._size or generation_of(memory, address) != self.oldest:
            return False
        old_blocks = self.oldest.address + self._size - layout.GENERATION_OLD_BLOCKS_FROM_END
        return not memory.word(old_blocks)


def copied_to(memory: Memory, address: int) -> int:
    """Return where a copying collection has put an object; zero if it was left for dead."""
    header = memory.word(address)
    return header & ~TAG_MASK if header & 1 else 0


def is_wiped(memory: Memory, address: int) -> bool:
    """Return whether an object has been overwritten as under +RTS -DZ, and its move with it."""
    return memory.read(address, WORD) == _WIPED


class Compaction:
    """Finds where an object slides to, from the stores to its header.

    The collector chains all pointers to a live object from its header. It then sets each to the new
    address, and puts the header back. A dead object's header is only ever overwritten.
    """

    def __init__(self, memory: Memory, address: int) -> None:
        self.destination = 0
        self.is_decided = False
        self._address = address
        self._header = memory.word(address)

    def observe(self, memory: Memory) -> None:
        earlier, header = self._header, memory.word(self._address)
        self._header = header
        if header & TAG_MASK:
            try:
                chained = memory.word(header & ~TAG_MASK)
            except BadDataError:
                chained = 0
            self.is_decided = chained & ~TAG_MASK != earlier & ~TAG_MASK and header != earlier
        elif earlier & TAG_MASK:
            self.destination = memory.word(earlier & ~TAG_MASK) & ~TAG_MASK
            self.is_decided = True


def is_marked_alive(program: Program, heap: Heap, address: int, fields: int) -> bool:
    """Do as nonmovingIsAlive does, in rts/sm/NonMovingMark.c. Marking must not be under way."""
    memory, segment = heap.memory, address & -layout.SEGMENT
    details = descriptor_of(segment) + layout.BLOCK_FREE
    size = heap.header + WORD * fields
    # Before 9.10 a block's size is a power of two, and the descriptor has its logarithm.
    if memory.unsigned(details, 1) == (size - 1).bit_length():
        size = 1 << (size - 1).bit_length()
    count = (layout.SEGMENT - layout.SEGMENT_HEADER) // (size + 1)
    first = segment + layout.SEGMENT_HEADER + count + -count % WORD
    number, remainder = divmod(address - first, size)
    if remainder:
        raise BadDataError("the nonmoving heap's layout is not known")
    mark = memory.unsigned(segment + layout.SEGMENT_MARKS + number, 1)
    is_new = number >= memory.unsigned(details + layout.SEGMENT_SNAPSHOT, 2)
    return mark == memory.unsigned(program.symbol(EPOCH_SYMBOL), 1) or (is_new and not mark)

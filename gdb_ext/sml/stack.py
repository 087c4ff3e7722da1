"""Walks an SML stack. It is one object in the heap, and grows upwards.

Each frame ends with a return word, which tells its size.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.binary.errors import BadDataError
from gdb_ext.model.frames import Batch, Site
from gdb_ext.model.memory import Memory
from gdb_ext.sml import layout
from gdb_ext.sml.heap import Heap, is_pointer
from gdb_ext.sml.layout import WORD, State, Tag
from gdb_ext.sml.unit import Unit

MAX_STACK_BYTES = 1 << 40
_FIRST_READ_WORDS, _MAX_READ_WORDS = 256, 1 << 16
# A callback's thread keeps the caller's in a ref to an option, near the bottom of its stack.
_SEARCHED_WORDS, _SEARCH_DEPTH, _MAX_SEARCHED_OBJECTS = 128, 3, 5000


class Stack(NamedTuple):
    bottom: int
    top: int

    def ends_with(self, memory: Memory, word: int) -> bool:
        try:
            return self.bottom < self.top and memory.word(self.top - WORD) == word
        except BadDataError:
            return False


def saved_stack(unit: Unit, memory: Memory) -> Stack:
    return Stack(unit.field(memory, State.STACK_BOTTOM), unit.field(memory, State.STACK_TOP))


def stack_of(memory: Memory, thread: int) -> Stack:
    """That of a thread that is not running, or is in the runtime."""
    stack = memory.word(thread + layout.THREAD_STACK)
    bottom = stack + layout.STACK_FRAMES
    return Stack(bottom, bottom + memory.word(stack + layout.STACK_USED))


def batches(unit: Unit, memory: Memory, stack: Stack) -> Iterator[Batch]:
    """The frames beneath the top. A frame's slot is its start."""
    bottom, top = stack
    shapes, count = unit.shapes, _FIRST_READ_WORDS
    while top > bottom:
        sites: list[Site] = []
        slots: list[int] = []
        low = max(bottom, top - count * WORD)
        try:
            words = memory.words(low, (top - low) // WORD)
            while top > low:
                word = words[(top - low) // WORD - 1]
                size, frame_sites, _ = shapes.get(word) or unit.shape(word)
                top -= size
                if top < bottom:
                    raise BadDataError("a frame reaches below the bottom of the stack")
                sites += frame_sites
                slots += (top,) * len(frame_sites)
        except BadDataError as error:
            yield Batch(sites, slots, bottom, str(error))
            return
        yield Batch(sites, slots, bottom)
        count = min(4 * count, _MAX_READ_WORDS)


def waiting_for_callbacks(unit: Unit, heap: Heap, current: Stack) -> list[Stack]:
    """The stacks of threads that the current one can reach as a callback reaches its caller."""
    memory, stacks = heap.memory, [current]
    seen = {unit.field(memory, State.CURRENT_THREAD)}
    roots = [unit.field(memory, State.SAVED_THREAD)]
    for bottom, top in stacks:
        count = min(max(top - bottom, 0) // WORD, _SEARCHED_WORDS)
        found = _threads_near(heap, [*roots, *memory.words(bottom, count)], seen)
        stacks += [stack_of(memory, thread) for thread in found]
    return stacks[1:]


def _threads_near(heap: Heap, words: list[int], seen: set[int]) -> Iterator[int]:
    for _ in range(_SEARCH_DEPTH):
        further: list[int] = []
        for word in words:
            if not is_pointer(word) or word in seen or len(seen) > _MAX_SEARCHED_OBJECTS:
                continue
            seen.add(word)
            try:
                number = heap.type_number(word)
                if number == layout.THREAD_TYPE:
                    yield word
                elif (kind := heap.type(number)).tag == Tag.NORMAL:
                    further += heap.pointers(word, kind)
            except BadDataError:
                continue  # A slot that holds no pointer.
        words = further

"""Walks an SML stack, which is one object in the heap, and grows upwards.

Each frame ends with a return word, which tells its size.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.model.frames import Batch, Site
from gdb_ext.model.memory import Memory
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import MltonHeap, is_pointer
from gdb_ext.sml.rts.instance import FrameShape, Instance
from gdb_ext.sml.rts.layout import ALIGNMENT, WORD, MltonFrameKind, State, Tag

SWITCHING = "the runtime is moving this stack or switching threads"
_FIRST_READ, _MAX_READ = 1 << 11, 1 << 19
# A callback's thread keeps the caller's in a ref to an option, near the bottom of its stack.
_SEARCHED_BYTES, _SEARCH_DEPTH, _MAX_SEARCHED_OBJECTS = 1024, 3, 5000


class MltonStack(NamedTuple):
    bottom: int
    top: int

    def ends_with(self, memory: Memory, word: int) -> bool:
        try:
            return self.bottom < self.top and memory.word(self.top - WORD) == word
        except BadDataError:
            return False

    def field(self, memory: Memory, offset: int) -> int:
        """Return a word of the object that holds the frames."""
        return memory.word(self.bottom - layout.STACK_FRAMES + offset)

    def has_header(self, memory: Memory) -> bool:
        return self.field(memory, -WORD) & ~layout.MARK == layout.header_of(layout.STACK_TYPE)


def saved_stack(instance: Instance, memory: Memory) -> MltonStack:
    """Return the current stack as gcState has it. While SML code runs, its top may be stale."""
    return MltonStack(
        instance.field(memory, State.STACK_BOTTOM), instance.field(memory, State.STACK_TOP)
    )


def stack_of(memory: Memory, thread: int) -> MltonStack:
    """Return the stack of a thread that is not running, or is in the runtime."""
    stack = memory.word(thread + layout.THREAD_STACK)
    bottom = stack + layout.STACK_FRAMES
    return MltonStack(bottom, bottom + memory.word(stack + layout.STACK_USED))


def collected_stack(instance: Instance, memory: Memory) -> MltonStack:
    """Return the current stack during a collection.

    gcState learns of a move only when the collection ends. The thread is updated before the move,
    and compaction then overwrites the old copy from below. So either address is believed only if
    both ends of the stack are in place there.
    """
    saved = saved_stack(instance, memory)

    def is_in_place(stack: MltonStack) -> bool:
        is_sized = stack.field(memory, layout.STACK_USED) == saved.top - saved.bottom
        return (
            is_sized
            and instance.shape(memory.word(stack.top - WORD)).kind == MltonFrameKind.C_RETURN
        )

    with contextlib.suppress(BadDataError):
        moved = stack_of(memory, instance.field(memory, State.CURRENT_THREAD))
        if moved.has_header(memory) and is_in_place(moved):
            return moved
    with contextlib.suppress(BadDataError):
        if is_in_place(saved):
            return saved
    raise BadDataError(SWITCHING)


def check_bounds(instance: Instance, memory: Memory, stack: MltonStack) -> None:
    """Raise unless a stack's ends are right.

    A false bottom would silently cut the frames short, and a false top would invent some.
    """
    # The collector keeps its own links in headers.
    if not stack.has_header(memory) and not instance.is_collecting(memory):
        raise BadDataError(f"no SML stack starts at {stack.bottom:#x}")
    used = stack.top - stack.bottom
    if not 0 <= used <= stack.field(memory, layout.STACK_RESERVED) or used % ALIGNMENT:
        raise BadDataError(f"the stack top {stack.top:#x} is not in the current stack")


def batches(instance: Instance, memory: Memory, stack: MltonStack) -> Iterator[Batch]:
    """Yield the frames beneath the top. A frame's slot is its start."""
    bottom, top = stack
    calls: dict[int, FrameShape] = {}
    word_at, reach = layout.POINTER.unpack_from, _FIRST_READ
    while top > bottom:
        sites: list[Site] = []
        slots: list[int] = []
        low = max(bottom, top - reach)
        try:
            data = memory.read(low - WORD, top - low + WORD)
            while top > low:
                (word,) = word_at(data, top - low)
                shape = calls.get(word)
                if shape is None:
                    shape = instance.shape(word)
                    if shape.kind == MltonFrameKind.CONTINUATION:
                        calls[word] = shape
                    elif top != stack.top:  # A call to C or a handler has no frame above it.
                        raise BadDataError(f"a frame ends with {word:#x}, which is not an SML call")
                size, frame_sites, _, _ = shape
                top -= size
                if top < bottom:
                    raise BadDataError("a frame reaches below the bottom of the stack")
                sites += frame_sites
                slots += (top,) * len(frame_sites)
        except BadDataError as error:
            yield Batch(sites, slots, bottom, str(error))
            return
        yield Batch(sites, slots, bottom)
        reach = min(4 * reach, _MAX_READ)


def waiting_for_callbacks(
    instance: Instance, heap: MltonHeap, current: MltonStack
) -> list[MltonStack]:
    """Return the stacks of the threads that wait for the current thread's callbacks."""
    memory, stacks = heap.memory, [current]
    seen = {instance.field(memory, State.CURRENT_THREAD)}
    roots = [instance.field(memory, State.SAVED_THREAD)]
    for bottom, top in stacks:
        slots = range(bottom, min(top - WORD, bottom + _SEARCHED_BYTES), ALIGNMENT)
        threads = _threads_near(heap, [*roots, *map(memory.word, slots)], seen)
        stacks += [stack_of(memory, thread) for thread in threads]
    return stacks[1:]


def _threads_near(heap: MltonHeap, words: list[int], seen: set[int]) -> Iterator[int]:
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
                elif (kind := heap.types[number]).tag == Tag.NORMAL:
                    further += heap.pointers(word, kind)
            except BadDataError:
                continue  # A slot that holds no pointer.
        words = further

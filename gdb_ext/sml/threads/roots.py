"""What an SML stack points to, and what the program can still reach."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gdb_ext.errors import BadDataError
from gdb_ext.model.memory import Memory
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.layout import ALIGNMENT, WORD, State, Tag
from gdb_ext.sml.rts.stack import MltonStack, stack_of
from gdb_ext.sml.threads.heap_search import HeapSearch

_MAX_POINTERS = 1_000_000
_INDEX_SIZE = 4  # In native code, a frame's index lies before its return address.


def live_pointers(instance: Instance, memory: Memory, stack: MltonStack) -> Iterator[int]:
    """Yield the live pointers in the frames of a suspended thread, as far as they can be read."""
    infos, top = instance.field(memory, State.FRAME_INFOS), stack.top
    try:
        while top > stack.bottom:
            word = memory.word(top - WORD)
            top -= instance.shape(word).size
            number = (
                memory.unsigned(word - _INDEX_SIZE, _INDEX_SIZE) if instance.is_native else word
            )
            info = memory.read(infos + number * layout.FRAME_INFO.size, layout.FRAME_INFO.size)
            offsets = layout.FRAME_INFO.unpack(info)[1]
            slots = memory.read(offsets + 2, 2 * memory.unsigned(offsets, 2))
            yield from (memory.word(top + slot) for slot in memoryview(slots).cast("H"))
    except BadDataError:
        return  # The thread's backtrace reports this.


def reachable(instance: Instance, search: HeapSearch, held: Iterable[int]) -> set[int] | None:
    """Return the words that the program reaches, or None if there are too many to follow.

    `held` are the registers. The running stack has no map, so any of its words may be a pointer.
    """
    memory = search.heap.memory
    current = instance.field(memory, State.CURRENT_THREAD)
    stack, held = stack_of(memory, current), list(held)
    end = stack.bottom + stack.field(memory, layout.STACK_RESERVED)
    tops = [instance.field(memory, State.STACK_TOP), *held]
    top = max((word for word in tops if stack.bottom <= word <= end), default=end)
    top = min(top + memory.unsigned(instance.state + State.MAX_FRAME_SIZE, 4), end)
    statics, size = memory.words(instance.state + State.STATIC_HEAPS + 4 * WORD, 2)
    globals_start = instance.field(memory, State.GLOBALS)
    globals_size = WORD * memory.unsigned(instance.state + State.GLOBAL_COUNT, 4)
    areas = (stack.bottom, top - stack.bottom), (statics, size), (globals_start, globals_size)
    if sum(size for _, size in areas) > _MAX_POINTERS * ALIGNMENT:
        return None
    pending = [*held, instance.field(memory, State.SAVED_THREAD)]
    pending.append(instance.field(memory, State.SIGNAL_THREAD))
    for start, size in areas:
        pending += map(memory.word, range(start, start + size - WORD + 1, ALIGNMENT))
    seen, budget = {current}, _MAX_POINTERS
    while pending:
        word = pending.pop()
        if word not in seen and search.type_number(word) is not None:
            seen.add(word)
            for pointer in _pointers(instance, search, word):
                pending.append(pointer)
                if (budget := budget - 1) < 0:
                    return None
    return seen


def _pointers(instance: Instance, search: HeapSearch, address: int) -> Iterator[int]:
    heap, number = search.heap, search.heap.type_number(address)
    kind = heap.types[number]
    try:
        if number == layout.THREAD_TYPE:
            yield from live_pointers(instance, heap.memory, stack_of(heap.memory, address))
        elif kind.tag == Tag.SEQUENCE and kind.pointer_count:
            size = kind.data_size + WORD * kind.pointer_count
            length = heap.memory.word(address + layout.SEQUENCE_LENGTH)
            if length * size <= heap.room(address):
                for element in range(address, address + length * size, size):
                    yield from heap.pointers(element, kind)
        else:
            yield from search.fields(address)
    except BadDataError:
        return  # A stale slot has led to something that only looks like an object.

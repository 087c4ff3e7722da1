"""The list of all Haskell threads, which the collector keeps by generation."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from operator import itemgetter

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.blocks import first_generation
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Mask
from gdb_ext.text import decode, printable

MAX_THREADS = 10_000_000
_MAX_LABEL = 200
_MAX_GENERATIONS = 64
_MAX_GENERATION_SIZE = 512
_NONMOVING = ("nonmoving_threads", "nonmoving_old_threads")

_MAX_CHUNKS = 20_000  # Of a transaction's record; each has 16 TVars.


def thread_id(heap: Heap, thread: int) -> int:
    # Before 9.0 the id has 32 bits, with another field beside it.
    return heap.field(thread, heap.layout.thread_id) % (1 << heap.layout.thread_id_bits)


def label_of(heap: Heap, thread: int) -> str:
    """Return the label that `labelThread` gave; empty if there is none, and before GHC 9.6."""
    pointer = heap.field(thread, heap.layout.label) if heap.layout.label is not None else 0
    array = pointer and heap.find(pointer, ClosureType.ARR_WORDS)
    if not array:
        return ""
    size = min(heap.slot(array, 0), _MAX_LABEL)
    return printable(decode(heap.memory.read(array + heap.header + WORD, size)))


def is_end_of_queue(heap: Heap, pointer: int) -> bool:
    """Return whether a pointer is to stg_END_TSO_QUEUE. This works without symbols."""
    try:
        _, table = heap.closure(pointer)
        is_static = table.type == ClosureType.CONSTR_NOCAF
        return is_static and heap.description(table).endswith("END_TSO_QUEUE")
    except BadDataError:
        return False


def why_blocked(heap: Heap, thread: int) -> int:
    return heap.field(thread, heap.layout.why_blocked) & 0xFFFF


def is_masked(heap: Heap, thread: int) -> bool:
    """Return whether a thread has asynchronous exceptions masked, as it has in a handler."""
    return bool(heap.field(thread, layout.TSO_FLAGS) & layout.FLAG_MASKED)


def fields_reader(heap: Heap) -> Callable[[int], tuple[int, int, int, int, int]]:
    """Return a function that reads a thread's link, why_blocked, flags, block_info and id."""
    shape = heap.layout
    fields = [
        (layout.TSO_LINK, "Q"),
        (shape.why_blocked, "H"),
        (layout.TSO_FLAGS, "I"),
        (shape.block_info, "Q"),
        (shape.thread_id, "Q" if shape.thread_id_bits == 64 else "I"),
    ]
    form = "<"
    for offset, code in sorted(fields):
        form += f"{heap.header + offset - struct.calcsize(form)}x{code}"
    record = struct.Struct(form)
    in_order = itemgetter(*map(sorted(fields).index, fields))
    return lambda thread: in_order(record.unpack(heap.memory.read(thread, record.size)))


def mask_in(flags: int) -> Mask | None:
    """Return how a thread with these flags has masked asynchronous exceptions, if it has."""
    if not flags & layout.FLAG_MASKED:
        return None
    return Mask.INTERRUPTIBLE if flags & layout.FLAG_INTERRUPTIBLE else Mask.UNINTERRUPTIBLE


def transaction_variables(heap: Heap, thread: int, threaded: bool) -> Iterator[int]:
    """Yield the TVars that a thread's transaction has touched."""
    record = heap.closure(heap.field(thread, heap.layout.transaction))[0]
    return (variable for variable, _ in expected_values(heap, record, threaded))


def expected_values(
    heap: Heap, record: int, threaded: bool, oldest_first: bool = False
) -> Iterator[tuple[int, int]]:
    """Yield each TVar of a transaction record, and the value that the transaction found in it."""
    entry_size = WORD * (layout.TRANSACTION_ENTRY_WORDS + threaded)
    chunks = _chunks_of(heap, record)
    for chunk in reversed(list(islice(chunks, _MAX_CHUNKS))) if oldest_first else chunks:
        used = min(heap.field(chunk, layout.CHUNK_USED), layout.TRANSACTION_CHUNK_ENTRIES)
        for entry in range(used):
            offset = layout.CHUNK_ENTRIES + entry * entry_size
            yield heap.closure(heap.field(chunk, offset))[0], heap.field(chunk, offset + WORD)


def _chunks_of(heap: Heap, record: int) -> Iterator[int]:
    """Yield the chunks of a transaction record's entries, the newest first."""
    pointer, seen = heap.field(record, layout.TRANSACTION_CHUNK), set()
    while (chunk := heap.find(pointer, ClosureType.TREC_CHUNK)) and chunk not in seen:
        seen.add(chunk)
        yield chunk
        pointer = heap.field(chunk, layout.CHUNK_PREVIOUS)


def has_finished(heap: Heap, thread: int) -> bool:
    what_next = heap.field(thread, layout.TSO_WHAT_NEXT) & 0xFFFF
    return what_next in (layout.THREAD_KILLED, layout.THREAD_COMPLETE)


def message_subject(heap: Heap, thread: int) -> int:
    """Return the black hole that a thread waits on, or the thread that it is throwing to."""
    message, _ = heap.closure(heap.field(thread, heap.layout.block_info))
    return heap.field(message, layout.MESSAGE_SUBJECT)


def all_threads(program: Program, heap: Heap) -> Iterator[int]:
    """Yield each thread once. If a list is damaged, raise BadDataError after the other threads."""
    is_end = cache(partial(is_end_of_queue, heap))
    seen: set[int] = set()
    damage = None
    for thread in _list_heads(program, heap):
        visited = set()
        while thread not in visited and len(seen) < MAX_THREADS:
            visited.add(thread)
            moved = heap.find(thread, ClosureType.TSO)
            if not moved:
                if not is_end(thread):
                    damage = f"the list of threads is damaged at {thread:#x}"
                break
            if moved not in seen:
                seen.add(moved)
                yield moved
            # A thread that is being moved is relinked in its copy, so the original's link is read.
            thread = heap.field(thread, layout.TSO_GLOBAL_LINK)
        else:
            damage = f"the list of threads runs in a circle at {thread:#x}"
    if _has_hidden_list(program, heap.memory):
        damage = "the non-moving collector is at work, and holds the older threads until it ends"
    if damage:
        raise BadDataError(damage)


def _list_heads(program: Program, heap: Heap) -> Iterator[int]:
    for generation in generations(program, heap.memory):
        yield heap.memory.word(generation + layout.GENERATION_THREADS)
        # A collection starts by moving that list to a later field, whose place varies.
        later = range(generation + layout.GENERATION_TO, generation + _MAX_GENERATION_SIZE, WORD)
        for field in map(heap.memory.word, later):
            if heap.find(field, ClosureType.TSO) or is_end_of_queue(heap, field):
                yield field
                break
    for name in _NONMOVING:
        if (address := program.symbol(name)) and (head := heap.memory.word(address)):
            yield head


def _has_hidden_list(program: Program, memory: Memory) -> bool:
    """Return whether this is 9.0's shared runtime, which hides the non-moving collector's lists."""
    is_marking = program.symbol("nonmoving_write_barrier_enabled")
    return bool(is_marking and memory.word(is_marking)) and not all(map(program.symbol, _NONMOVING))


def generations(program: Program, memory: Memory) -> Iterator[int]:
    """Yield the address of each generation, youngest first."""
    first = program.symbol("g0")
    generation = memory.word(first) if first else first_generation(memory)
    if not generation:
        raise InspectError("the Haskell runtime has not started, or has finished")
    for _ in range(_MAX_GENERATIONS):
        yield generation
        older = memory.word(generation + layout.GENERATION_TO)
        if older == generation:
            return
        generation = older


def collections(program: Program, memory: Memory) -> int:
    """Return how often the heap has been collected, or -1. Nothing moves until this changes."""
    try:
        return sum(
            memory.unsigned(generation + layout.GENERATION_COLLECTIONS, 4)
            for generation in generations(program, memory)
        )
    except InspectError:
        return -1

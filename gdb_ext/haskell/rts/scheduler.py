"""Finds the Haskell thread that belongs beneath an OS thread that is in the scheduler."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import (
    all_threads,
    generations,
    has_finished,
    is_end_of_queue,
    why_blocked,
)
from gdb_ext.model.image import Program

_TASK_WORDS_SEARCHED = 32
_MAX_THREADS = 1000  # Of those that are searched for the one in hand, the youngest first.
_FRAME_WORDS = 16  # The frame of the function that calls `schedule`, or has it inlined.
_SCHEDULER_WORDS = 48  # The frame of `schedule`, and the registers that its callee saved.


class Paused(NamedTuple):
    thread: int
    is_inferred: bool = False


class Entry(NamedTuple):
    """The frame of the function that calls `schedule`, or has it inlined."""

    saved: Iterable[int]  # Its preserved registers.
    c_stack: int
    thread_pointer: int | None  # The OS thread's, or None without -threaded.
    is_worker: bool  # Otherwise it waits for a thread that is bound to it.


def paused_thread(program: Program, heap: Heap, entry: Entry) -> Paused:
    """Return the Haskell thread that this OS thread ran last or runs next; zero if it has none."""
    memory, below = heap.memory, entry.c_stack - WORD * _SCHEDULER_WORDS
    # The entry and `schedule` keep the Task or its capability in registers, or in their frames.
    local = [*entry.saved, *memory.words(below, _SCHEDULER_WORDS + _FRAME_WORDS)]
    tasks = chain(local, (_word_or_zero(heap, at + layout.CAPABILITY_RUNNING_TASK) for at in local))
    # With -threaded, a Task starts with the id of its OS thread.
    pointer, is_thread = entry.thread_pointer, program.arch.is_thread
    ours = (at for at in tasks if pointer is None or is_thread(_word_or_zero(heap, at), pointer))
    field = next(filter(None, (_call_field(heap, task) for task in ours)), 0)
    # A C finalizer has nothing to do with the thread that ran before it.
    if not field or memory.unsigned(field + layout.TASK_RUNS_FINALIZERS, 1) == 1:
        return Paused(0)
    call, capability = memory.word(field), memory.word(field - WORD)  # `cap` precedes `incall`.
    bound = heap.find(memory.word(call + layout.IN_CALL_TSO), ClosureType.TSO)
    if entry.is_worker:
        owner = memory.word(capability + layout.CAPABILITY_RUNNING_TASK)
        is_owner = owner == memory.word(call + layout.IN_CALL_TASK)
        found = _scheduled(program, heap, capability, local) if is_owner else Paused(0)
        if found.thread and heap.field(found.thread, heap.layout.bound):
            return Paused(0)  # The worker will hand the capability to that thread's OS thread.
    elif not bound or has_finished(heap, bound):  # The scheduler has yet to start, or is returning.
        return Paused(0)
    elif pointer is None:
        found = _scheduled(program, heap, capability, local)
        found = found if found.thread else Paused(bound)
    else:  # With -threaded, an OS thread that has a bound thread runs no other.
        found = Paused(bound)
    if not found.thread or has_finished(heap, found.thread):
        return Paused(0)
    return Paused(0) if _is_being_split(program, heap, found.thread) else found


def _scheduled(program: Program, heap: Heap, capability: int, local: list[int]) -> Paused:
    """Return the thread that a capability's scheduler has in hand, or else one from its queue."""
    memory, table = heap.memory, capability + layout.CAPABILITY_REGISTERS
    if current := heap.find(memory.word(table + layout.REGISTER_CURRENT_TSO), ClosureType.TSO):
        return Paused(current)
    if held := _off_the_queue(program, heap, capability):
        return Paused(held)
    ends = memory.words(capability + layout.CAPABILITY_RUN_QUEUE, 2)
    first, last = (heap.find(end, ClosureType.TSO) for end in ends)
    has_filled_nursery = memory.word(table + layout.REGISTER_OUTCOME) == layout.HEAP_OVERFLOW
    if not first or last in (0, first) or not has_filled_nursery:
        return Paused(first)
    # The thread went to the front for a collection, or to the back when its time was up.
    likely = {first, last} & {heap.find(word, ClosureType.TSO) for word in local}
    return Paused(likely.pop()) if len(likely) == 1 else Paused(first, is_inferred=True)


def _off_the_queue(program: Program, heap: Heap, capability: int) -> int:
    """Return a capability's one runnable thread that is not in its run queue, or zero.

    Only a local variable of the scheduler leads to such a thread. The words of its frame cannot be
    trusted for that, as a stale one may point to a copy that the collector left behind.
    """
    queued: set[int] = set()
    pointer = heap.memory.word(capability + layout.CAPABILITY_RUN_QUEUE)
    while (thread := heap.find(pointer, ClosureType.TSO)) and thread not in queued:
        queued.add(thread)
        pointer = heap.field(thread, layout.TSO_LINK)
        if len(queued) == _MAX_THREADS:
            break
    if not is_end_of_queue(heap, pointer):
        return 0
    try:
        held = [
            thread
            for thread in islice(all_threads(program, heap), _MAX_THREADS)
            if why_blocked(heap, thread) == layout.NOT_BLOCKED
            and thread not in queued
            and heap.field(thread, heap.layout.capability) == capability
            and not has_finished(heap, thread)
        ]
    except InspectError:
        return 0
    if len(held) != 1:
        return 0
    # The runtime may be making a new thread, whose first frames it pushes a word at a time.
    top = next(stack.saved_stack(heap, held[0]).runs())
    return 0 if top.problem else held[0]


def _is_being_split(program: Program, heap: Heap, thread: int) -> bool:
    """Return whether a thread's newest frames are moving to a chunk that it does not point to yet.

    threadStackOverflow in rts/Threads.c makes that chunk as the newest large object.
    """
    top = stack.top_chunk(heap, thread)
    if top.sp == top.end:
        return True
    youngest = next(generations(program, heap.memory))
    descriptor = heap.memory.word(youngest + layout.GENERATION_LARGE_OBJECTS)
    newest = descriptor and heap.find(heap.memory.word(descriptor), ClosureType.STACK)
    if not newest:
        return False
    chunk = stack.read_chunk(heap, newest)
    return chunk.sp < chunk.end and stack.next_chunk(heap, chunk) == top.address


def tasks_among(heap: Heap, words: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yield each word that points to a Task, with that Task's capability."""
    for word in words:
        if field := _call_field(heap, word):
            yield word, heap.memory.word(field - WORD)


def _word_or_zero(heap: Heap, address: int) -> int:
    try:
        return heap.memory.word(address) if not address % WORD else 0
    except BadDataError:
        return 0


def _call_field(heap: Heap, task: int) -> int:
    """Return the address of a Task's `incall`, which points back to it; zero if it is no Task."""
    try:
        words = heap.memory.words(task, _TASK_WORDS_SEARCHED) if not task % WORD else ()
    except BadDataError:
        return 0
    for number, word in enumerate(words):
        try:
            points_back = (
                word and word != task and heap.memory.word(word + layout.IN_CALL_TASK) == task
            )
            if points_back and number and _is_in_use(heap, task, words[number - 1], word):
                return task + WORD * number
        except BadDataError:
            continue
    return 0


def _is_in_use(heap: Heap, task: int, capability: int, call: int) -> bool:
    """Return whether a thread or a capability confirms that something is a Task."""
    thread = heap.find(heap.memory.word(call + layout.IN_CALL_TSO), ClosureType.TSO)
    if thread and heap.field(thread, heap.layout.bound) == call:
        return True
    if heap.memory.word(capability + layout.CAPABILITY_RUNNING_TASK) == task:
        return True
    suspended = heap.find(heap.memory.word(call + layout.IN_CALL_SUSPENDED_TSO), ClosureType.TSO)
    return bool(suspended) and heap.field(suspended, heap.layout.capability) == capability

"""Finds the Haskell thread that an OS thread was running before it went back to the scheduler."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import has_finished

_TASK_WORDS_SEARCHED = 32
_FRAME_WORDS = 16  # The frame of the function that calls `schedule`, or has it inlined.
_SCHEDULER_WORDS = 48  # The frame of `schedule`, and the registers that its callee saved.


class Paused(NamedTuple):
    thread: int
    is_inferred: bool = False


def paused_thread(heap: Heap, saved: Iterable[int], c_stack: int, os_thread: int | None) -> Paused:
    """Return the Haskell thread that this OS thread ran last. Its address is zero if none did.

    `saved` are the preserved registers of the function that called `schedule`, and `c_stack` is
    its stack pointer. The two functions keep the Task or its capability in those or in their
    frames. `os_thread` is the pthread id, or None without -threaded.
    """
    memory, below = heap.memory, c_stack - WORD * _SCHEDULER_WORDS
    local = [*saved, *memory.words(below, _SCHEDULER_WORDS + _FRAME_WORDS)]
    tasks = chain(local, (_word_or_zero(heap, at + layout.CAPABILITY_RUNNING_TASK) for at in local))
    # With -threaded, a Task starts with the id of its OS thread.
    ours = (task for task in tasks if os_thread in (None, _word_or_zero(heap, task)))
    field = next(filter(None, (_call_field(heap, task) for task in ours)), 0)
    # A C finalizer has nothing to do with the thread that ran before it.
    if not field or memory.unsigned(field + layout.TASK_RUNS_FINALIZERS, 1) == 1:
        return Paused(0)
    bound = heap.find(memory.word(memory.word(field) + layout.IN_CALL_TSO), ClosureType.TSO)
    # With -threaded, an OS thread that has a bound thread runs no other.
    if not (bound and os_thread is not None):
        capability = memory.word(field - WORD)  # In a Task, `cap` comes just before `incall`.
        ends = memory.words(capability + layout.CAPABILITY_RUN_QUEUE, 2)
        first, last = (heap.find(end, ClosureType.TSO) for end in ends)
        queued = {first, last} - {0}
        if len(queued) > 1:
            # The thread went to the front for a collection, or to the back when its time was up.
            queued &= {heap.find(word, ClosureType.TSO) for word in local}
            return Paused(queued.pop()) if len(queued) == 1 else Paused(first, is_inferred=True)
        bound = queued.pop() if queued else bound
    return Paused(bound if bound and not has_finished(heap, bound) else 0)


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

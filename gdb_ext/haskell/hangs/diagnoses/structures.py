"""Describes the waits for channels, queues and Asyncs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from gdb_ext.haskell.hangs.queue_shapes import awaited_variables
from gdb_ext.haskell.hangs.waits import Waits
from gdb_ext.haskell.threads.phrases import (
    MAX_NAMED,
    cause,
    name_of,
    names_of,
    verb,
)
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.threads.wait_text import structure_text
from gdb_ext.model.threads import Cause, ThreadState

RANK = 70


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    for waiters in waits.on_structures.values():
        wait = waiters[0].wait
        for group, where in waits.grouped(waiters):
            start = f"{names_of(group)} {verb(group, 'wait')} {_purpose(threads, group[0])}"
            yield cause(f"{start} {structure_text(wait)}{where}", group)
            if wait.structure == "Async":
                yield from _workers(threads, group[0], is_alone=len(group) == 1)


def _purpose(threads: Threads, thread: Thread) -> str:
    if thread.wait.structure == "Async":
        return "for the result of"
    is_bounded = thread.wait.structure == "TBQueue"
    if is_bounded and not any(_is_empty_list(threads, tvar) for tvar in thread.read_set):
        return "for room in"
    # A transaction may have read a queue, and then have retried for some other reason.
    tvars_of_queue = 3 if is_bounded else 2
    if thread.state is ThreadState.MVAR or len(thread.read_set) <= tvars_of_queue:
        return "for an item from"
    return "in an STM retry that involves"


def _is_empty_list(threads: Threads, tvar: int) -> bool:
    return threads.inspector.closure(threads.heap.slot(tvar, 0)).constructor == "GHC.Types.[]"


def _workers(threads: Threads, waiter: Thread, is_alone: bool) -> Iterator[Cause]:
    """Yield the threads that will give an Async its result. Their outermost frames hold it."""
    waits = threads.shared(Waits)
    for worker in islice(waits.workers(waiter, awaited_variables(waiter)), MAX_NAMED):
        is_alike = worker.representative is waiter.representative
        if not (is_alike and worker.wait.structure == "Async"):
            which = "it" if is_alone else f"that of {name_of(waiter)}"
            text = f"{name_of(worker)} runs {which}, and is {waits.doing(worker)}"
            yield cause(text, [waiter, worker], is_inferred=True)

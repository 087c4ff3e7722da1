"""Waits on a full or an empty queue, and the threads that could drain or fill it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from gdb_ext.haskell.hangs.queue_shapes import Queue, awaited_variables, queue_of
from gdb_ext.haskell.hangs.referrers import Referrers, far, near
from gdb_ext.haskell.hangs.second_look import unless_woken
from gdb_ext.haskell.hangs.waits import MAX_LISTED, Waits
from gdb_ext.haskell.hangs.wakers import stuck_threads
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.thread_list import has_finished, thread_id
from gdb_ext.haskell.threads.phrases import MAX_NAMED, cause, name_of, names_of, problem, verb
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import Cause
from gdb_ext.text import listed

RANK = 30
_CURE = (
    "find out why its {} ended, as `hs catch -uncaught` shows; start it with `withAsync` and "
    "`link`, or under `race_`, so that its failure is not lost"
)
_MAX_WAITERS, _MAX_SHOWN = 2000, 2


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    by_queue: dict[frozenset[int], list[Thread]] = defaultdict(list)
    for thread in waits.on_variables[:_MAX_WAITERS]:
        by_queue[frozenset(awaited_variables(thread))].append(thread)
    for queue, waiters in islice(_queues(threads, list(by_queue.values())), MAX_LISTED):
        group, where = next(waits.grouped(waiters))
        name = f" ({group[0].wait.name})" if group[0].wait.name else ""
        text = f"{names_of(group)} {verb(group, 'wait')} {queue.wait}{name}, {where.phrase}"
        role, task = ("reader", "drain") if queue.is_full else ("writer", "fill")
        variables = awaited_variables(group[0])
        # Workers that are left idle do no harm, but a writer or the main thread has work to do.
        has_work = queue == Queue("TBQueue", True) or any(thread.is_main for thread in waiters)
        referrers = threads.shared(near)
        others = [other for other in referrers.threads_of(variables) if other not in waiters]
        if has_work and set(waits.on_variables).issuperset(others):
            referrers = threads.shared(far)
            others = [other for other in referrers.threads_of(variables) if other not in waiters]
            if not others and group[0] in threads.shared(stuck_threads):
                text += f"; no other thread can reach it, so its {role} is gone"
                text += _ended(threads, referrers)
                yield unless_woken(problem(text, group, True, _CURE.format(role)), group)
                continue
        if others:
            text += f"; {_candidates(waits, others, task)}"
            text += _ended(threads, referrers) if has_work else ""
        elif referrers.is_complete:
            text += f"; no other thread's stack leads to it, so its {role} has ended, unless that "
            text += "is a callback or reaches it by a top-level name"
        yield cause(text, [*group, *others[:_MAX_SHOWN]], is_inferred=True)


def _queues(threads: Threads, groups: list[list[Thread]]) -> Iterator[tuple[Queue, list[Thread]]]:
    """Yield the queues that are waited on. Of those that are waited on alike, a few serve."""
    seen: dict[Thread, int] = defaultdict(int)
    for waiters in groups:
        seen[waiters[0].representative] += 1
        if seen[waiters[0].representative] <= MAX_NAMED:
            if queue := queue_of(threads, waiters[0]):
                yield queue, waiters


def _candidates(waits: Waits, others: list[Thread], task: str) -> str:
    # The main thread often only keeps what it has made for the others.
    others = sorted(others, key=lambda thread: thread.is_main)
    texts = [f"{name_of(other)}, which is {waits.doing(other)}" for other in others[:_MAX_SHOWN]]
    if len(others) > _MAX_SHOWN:
        texts.append(f"{len(others) - _MAX_SHOWN:,} more")
    return f"who could {task} it: {'; or '.join(texts)}"


def _ended(threads: Threads, referrers: Referrers) -> str:
    """Name the threads that have ended, and whose ThreadIds are still held."""
    heap = threads.heap
    tsos = (at for at, table in referrers.tables.items() if table.type == ClosureType.TSO)
    ids = sorted(thread_id(heap, tso) for tso in tsos if has_finished(heap, tso))[:MAX_NAMED]
    names = [f"thread {number}" for number in ids]
    return f"; {listed(names)} {'has' if len(ids) == 1 else 'have'} ended" if ids else ""

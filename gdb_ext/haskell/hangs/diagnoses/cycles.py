"""Threads that wait for each other in a cycle."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from gdb_ext.haskell.hangs.waits import MAX_LISTED, Waits
from gdb_ext.haskell.threads.phrases import (
    name_of,
    problem,
)
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import Cause, ThreadState

RANK = 20


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    done: set[Thread] = set()
    states = (ThreadState.MVAR, ThreadState.BLACK_HOLE, ThreadState.THROW_TO)
    for start in chain.from_iterable(waits.by_state[state] for state in states):
        path: dict[Thread, tuple[Thread, str]] = {}
        thread = start
        while thread not in done and thread not in path and (edge := _waits_for(threads, thread)):
            path[thread] = edge
            thread = edge[0]
        done.update(path)
        if thread in path:
            cycle = list(path)[list(path).index(thread) :]
            steps = []
            for waiter in cycle[:MAX_LISTED]:
                awaited, what = path[waiter]
                steps.append(f"{name_of(waiter)} waits for {what} {name_of(awaited)}")
            if len(cycle) > MAX_LISTED:
                steps.append(f"and so on through {len(cycle):,} threads")
            is_inferred = any(waiter.state is ThreadState.MVAR for waiter in cycle)
            yield problem(f"a deadlock, in a cycle: {'; '.join(steps)}", cycle, is_inferred)


def _waits_for(threads: Threads, thread: Thread) -> tuple[Thread, str] | None:
    """Return the one thread that a thread waits for, and the words that lead up to its name."""
    waits = threads.shared(Waits)
    if thread.state is ThreadState.MVAR and thread.mvar_operation != "put":
        holders = waits.holders.get(thread.mvar, ())
        if len(holders) != 1:
            return None
        return holders[0].thread, f"{waits.mvar_text(thread.mvar)}, held by"
    other = threads.by_address.get(thread.other_thread)
    what = "a thunk of" if thread.state is ThreadState.BLACK_HOLE else "its exception to reach"
    return (other, what) if other else None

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
        path: dict[Thread, Thread] = {}  # Whom each waits for.
        thread = start
        while thread not in done and thread not in path:
            if (other := _awaited(threads, waits, thread)) is None:
                break
            path[thread] = other
            thread = other
        done.update(path)
        if thread in path:
            cycle = list(path)[list(path).index(thread) :]
            steps = []
            for waiter in cycle[:MAX_LISTED]:
                awaited, what = path[waiter], _link_text(waits, waiter)
                steps.append(f"{name_of(waiter)} waits for {what} {name_of(awaited)}")
            if len(cycle) > MAX_LISTED:
                steps.append(f"and so on through {len(cycle):,} threads")
            is_inferred = any(waiter.state is ThreadState.MVAR for waiter in cycle)
            yield problem(f"a deadlock, in a cycle: {'; '.join(steps)}", cycle, is_inferred)


def _awaited(threads: Threads, waits: Waits, thread: Thread) -> Thread | None:
    """Return the one thread that a thread waits for."""
    if thread.state is ThreadState.MVAR and thread.mvar_operation != "put":
        holders = waits.holders.get(thread.mvar, ())
        return holders[0].thread if len(holders) == 1 else None
    return threads.by_address.get(thread.other_thread)


def _link_text(waits: Waits, waiter: Thread) -> str:
    """Return the words that lead up to the name of the thread that is waited for."""
    if waiter.state is ThreadState.MVAR:
        return f"{waits.mvar_text(waiter.mvar)}, held by"
    return "a thunk of" if waiter.state is ThreadState.BLACK_HOLE else "its exception to reach"

"""Works out which blocked threads no running thread can ever wake."""

from __future__ import annotations

from itertools import islice

from gdb_ext.haskell.hangs.queue_shapes import awaited_variables
from gdb_ext.haskell.hangs.referrers import far
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import ThreadState

_MAX_WAITERS = 200


def wakers(threads: Threads) -> dict[Thread, list[Thread]]:
    """Return, for each thread that waits on variables, the others that can reach them."""
    referrers = threads.shared(far)
    states = (ThreadState.MVAR, ThreadState.STM)
    blocked = (thread for thread in threads.all if thread.state in states and not thread.is_helper)
    return {
        thread: [
            other
            for other in referrers.threads_of(awaited_variables(thread))
            if other is not thread
        ]
        for thread in islice(blocked, _MAX_WAITERS)
    }


def stuck_threads(threads: Threads) -> set[Thread]:
    """Return the threads whose variables are reached only by threads that are stuck too.

    The collector does not find these if some running thread holds the ThreadId of one.
    """
    referrers, others = threads.shared(far), threads.shared(wakers)
    stuck = {thread for thread in others if referrers.is_private(awaited_variables(thread))}
    while freed := {thread for thread in stuck if not stuck.issuperset(others[thread])}:
        stuck -= freed
    return stuck

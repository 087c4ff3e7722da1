"""Threads that keep all the others from running."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.crashes.deaths import callback_under_unsafe_call
from gdb_ext.haskell.hangs.pause_requests import unanswered_request
from gdb_ext.haskell.hangs.waits import Waits
from gdb_ext.haskell.threads.phrases import problem
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.model.threads import Cause, ThreadState

RANK = 10


def find(threads: Threads) -> Iterator[Cause]:
    if threads.resurrectors:
        yield problem(
            "the runtime has found a deadlock, and is sending an exception to each thread in "
            "it; one that has been sent its own is listed as ready to run"
        )
    for thread in threads.shared(Waits).by_state[ThreadState.RUNNING]:
        if callback := callback_under_unsafe_call(threads, thread):
            yield callback._replace(is_problem=True)
        elif request := unanswered_request(threads, thread):
            yield request

"""Describes the waits for one thread: for its thunk, or to deliver it an exception."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.hangs.sent_exceptions import obstacles_to_delivery
from gdb_ext.haskell.hangs.waits import Waits
from gdb_ext.haskell.threads.phrases import (
    cause,
    name_of,
    names_of,
    verb,
)
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model.threads import Cause, ThreadState
from gdb_ext.model.values import Certainty

RANK = 90
_MESSAGE_EXCEPTION = 24  # MessageThrowTo in rts/storage/Closures.h.
_CANCELLERS = {
    "AsyncCancelled": "`cancel`, `withAsync` and `race` do",
    "ThreadKilled": "`killThread` does",
    "Timeout": "`timeout` does",
}


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    waiting: dict[tuple[ThreadState, int], list[Thread]] = defaultdict(list)
    for thread in (
        *waits.by_state[ThreadState.BLACK_HOLE],
        *waits.by_state[ThreadState.THROW_TO],
    ):
        waiting[thread.state, thread.other_thread].append(thread)
    for (state, address), waiters in waiting.items():
        other = threads.by_address.get(address)
        whom = "a thread that is gone"
        if other:
            whom = f"{name_of(other)}, which is {waits.doing(other)}"
        what = "to deliver an exception to"
        if state is ThreadState.BLACK_HOLE:
            what = "for a thunk under evaluation by"
        for group, where in waits.grouped(waiters):
            yield cause(f"{names_of(group)} {verb(group, 'wait')}{where}, {what} {whom}", group)
        if other and state is ThreadState.THROW_TO:
            yield from _cancellation(threads, waiters[0])
            yield from obstacles_to_delivery(threads, other)


def _cancellation(threads: Threads, sender: Thread) -> Iterator[Cause]:
    """Say so if the exception that a thread is sending is one that cancels."""
    message, _ = threads.heap.closure(sender.blocked_on)
    exception = threads.inspector.closure(threads.heap.field(message, _MESSAGE_EXCEPTION))
    raised = describe(threads.inspector, exception)
    for name in (*raised.types, raised.message):
        if name in _CANCELLERS:
            text = f"{name_of(sender)} is cancelling it with {name}, as {_CANCELLERS[name]}"
            yield cause(text, [sender], is_inferred=raised.certainty is not Certainty.KNOWN)
            return

"""Describes the waits for MVars, and who holds them."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.hangs.waits import BRIEFLY, Waits
from gdb_ext.haskell.threads.phrases import (
    MAX_NAMED,
    cause,
    name_of,
    names_of,
    verb,
)
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.model.threads import Cause, ThreadState
from gdb_ext.render.value import show

RANK = 60
_HANDLE_CURE = (
    "a thread keeps a Handle's lock while it waits to read or write, so even `hClose` waits; end "
    "that thread first, or have the other end of the pipe or socket read, write or close"
)


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    # Threads that wait alike, each on its own MVar, as in a pool of workers, share one
    # sentence.
    alone = [
        waiters[0]
        for mvar, waiters in waits.on_mvars.items()
        if len(waiters) == 1 and mvar not in waits.holders
    ]
    pooled = set()
    for group, where in waits.grouped(alone, by_operation=True):
        if len(group) > 1:
            pooled.update(group)
            yield cause(
                f"{names_of(group)} each wait to {group[0].mvar_operation} "
                f"an MVar of their own{where}",
                group,
            )
    for mvar, waiters in waits.on_mvars.items():
        if waiters[0] in pooled:
            continue
        contents = threads.inspector.closure(mvar).contents()
        state = f"which holds {show(contents, BRIEFLY)}" if contents else "which is empty"
        for group, where in waits.grouped(waiters, by_operation=True):
            wait = f"{verb(group, 'wait')} to {group[0].mvar_operation} {waits.mvar_text(mvar)}"
            yield cause(f"{names_of(group)} {wait}, {state}, {where.phrase}", group)
        for _, holder, evidence in waits.holders.get(mvar, [])[:MAX_NAMED]:
            holds = f"{name_of(holder)} holds {waits.mvar_text(mvar)}, as it has {evidence}"
            held = cause(f"{holds}; it is {waits.doing(holder)}", [holder], is_inferred=True)
            is_in_io = holder.state in (ThreadState.IO, ThreadState.FOREIGN_CALL)
            is_handle = "lock of " in waits.mvar_text(mvar)
            yield held._replace(cure=_HANDLE_CURE) if is_in_io and is_handle else held

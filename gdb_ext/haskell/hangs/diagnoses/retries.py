"""Describes the transactions that wait in `retry`, and what they read."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.hangs.waits import MAX_LISTED, Waits
from gdb_ext.haskell.threads.phrases import (
    cause,
    name_of,
    names_of,
    verb,
)
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.model.threads import Cause, ThreadState

RANK = 80


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    for group, where in waits.grouped(waits.by_state[ThreadState.STM]):
        tvars = group[0].read_set
        shown = [waits.tvar_text(tvar) for tvar in tvars[:MAX_LISTED]]
        whose = "it" if len(group) == 1 else name_of(group[0])
        if len(tvars) > MAX_LISTED:
            shown.append("and more")
        read = ", ".join(shown) or "no TVar, so nothing can wake it"
        yield cause(
            f"{names_of(group)} {verb(group, 'wait')} in an STM retry{where}; {whose} read {read}",
            group,
        )

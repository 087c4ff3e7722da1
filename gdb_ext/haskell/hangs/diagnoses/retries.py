"""Describes the transactions that wait in `retry`, and what they read."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.hangs.waits import BRIEFLY, MAX_LISTED, Waits
from gdb_ext.haskell.threads.phrases import (
    cause,
    name_of,
    names_of,
    verb,
)
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.model.threads import Cause, ThreadState
from gdb_ext.render.value import show

RANK = 80


def find(threads: Threads) -> Iterator[Cause]:
    waits = threads.shared(Waits)
    for group, where in waits.grouped(waits.by_state[ThreadState.STM]):
        tvars = group[0].read_set
        shown = [_variable(threads, tvar) for tvar in tvars[:MAX_LISTED]]
        whose = "it" if len(group) == 1 else name_of(group[0])
        if len(tvars) > MAX_LISTED:
            shown.append("and more")
        read = ", ".join(shown) or "no TVar, so nothing can wake it"
        yield cause(
            f"{names_of(group)} {verb(group, 'wait')} in an STM retry{where}; {whose} read {read}",
            group,
        )
        # Inlining leaves a queue with neither a constructor nor code of its own.
        if len(tvars) == 2 and all(_is_empty_list(threads, tvar) for tvar in tvars):
            yield cause(
                "those two TVars are what an empty TQueue is made of", group, is_inferred=True
            )


def _variable(threads: Threads, tvar: int) -> str:
    value = threads.inspector.closure(threads.heap.slot(tvar, 0))
    name = threads.neighbourhood.name(tvar)
    named = f" ({name})" if name else ""
    return f"TVar {tvar:#x}{named} = {show(value, BRIEFLY)}"


def _is_empty_list(threads: Threads, tvar: int) -> bool:
    return threads.inspector.closure(threads.heap.slot(tvar, 0)).constructor == "GHC.Types.[]"

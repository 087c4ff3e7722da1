"""Tells a queue by the variables that a thread waits on, as inlining leaves nothing else of it."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from gdb_ext.haskell.hangs.mvar_holders import waits_as_read_chan_does
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.reachable import held_by_frame, reachable
from gdb_ext.model.threads import ThreadState

_NATURALS = ("GHC.Num.Natural.NS", "GHC.Natural.NatS#")
_NIL, _CONS, _INT = "GHC.Types.[]", "GHC.Types.:", "GHC.Types.I#"
_MAX_SEARCHED = 40


class Queue(NamedTuple):
    kind: str
    is_full: bool = False

    @property
    def wait(self) -> str:
        """What a thread waits for, to follow "waits"."""
        if self.is_full:
            return f"to write to a full {self.kind}"
        return f"for an item from a {self.kind}, which is empty"


def awaited_variables(thread: Thread) -> list[int]:
    """Return the MVar or the TVars whose change would wake a thread."""
    if thread.state is ThreadState.MVAR:
        return [thread.mvar]
    return thread.read_set if thread.state is ThreadState.STM else []


def queue_of(threads: Threads, thread: Thread) -> Queue | None:
    """Return the queue that a thread waits on; None if its wait has the shape of none."""
    inspector, structure = threads.inspector, thread.wait.structure
    if thread.state is ThreadState.MVAR:
        is_chan = structure == "Chan" and thread.mvar_operation == "read"
        return Queue("Chan") if is_chan or waits_as_read_chan_does(inspector, thread) else None
    if thread.state is not ThreadState.STM or structure == "Async":
        return None
    values = [inspector.closure(threads.heap.slot(tvar, 0)) for tvar in thread.read_set]
    names = [value.constructor for value in values]
    counts = [value for value in values if value.constructor in (*_NATURALS, _INT)]
    if names == [_NIL, _NIL]:
        return Queue("TQueue")
    if len(names) == 3 and names.count(_NIL) == 2 and counts:
        return Queue("TBQueue")
    if len(names) == len(counts) == 2 and all(count.raw == (0,) for count in counts):
        # These are the room at each end. Two counters of the program's own would look the same.
        is_queue = structure == "TBQueue" or _has_items(threads, thread)
        return Queue("TBQueue", is_full=True) if is_queue else None
    if len(names) == 2 and "Control.Concurrent.STM.TChan.TNil" in names:
        return Queue("TChan")
    if names in (["GHC.Maybe.Nothing"], ["GHC.Maybe.Just"]):
        return Queue("TMVar", is_full=names == ["GHC.Maybe.Just"])
    return None


def _has_items(threads: Threads, thread: Thread) -> bool:
    """Return whether a transaction also holds a TVar with a list, to which it would add."""

    def parts(closure: Closure) -> list[Closure]:
        return [] if closure.constructor == _CONS else list(references.held_by(closure))

    for frame, table in islice(thread.stack.frames(), 1):
        held = held_by_frame(threads.inspector, frame, table)
        for closure in reachable(held, parts, _MAX_SEARCHED):
            contents = closure.table.type == ClosureType.TVAR and closure.contents()
            if contents and contents.constructor in (_NIL, _CONS):
                return True
    return False

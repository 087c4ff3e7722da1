"""Delays and I/O under the threaded runtime, where both are waits on an MVar.

The thread waits under a handler that would cancel the wait. That handler holds the manager, whose
table has a callback that holds the MVar.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import ARRAYS, MVARS, VARIABLES, Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.index.schema import Origin
from gdb_ext.model.threads import ThreadState

MAX_OBJECTS = 50_000
_STEPS_TO_A_TABLE = 7
_STRIPES = 32  # The I/O manager's table is in as many parts.
_EVENT_WRITE = 2


class Registration(NamedTuple):
    state: ThreadState
    deadline: int | None = None  # On the monotonic clock, in nanoseconds.
    descriptor: int | None = None
    is_write: bool = False


class EventWaits:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._heap = inspector.heap
        self._states: dict[int, ThreadState | None] = {}  # By the code of the handler.
        self._registered: dict[int, Registration] = {}  # By MVar.
        self._seen: set[int] = set()

    def state(self, frames: Stack, mvar: int) -> ThreadState | None:
        if (handler := self._handler(frames)) is None:
            return None
        code = handler.table.address
        if code not in self._states:
            place = self._inspector.program.place(code)
            is_librarys = place is not None and place.origin < Origin.PROGRAM
            state = self._by_name(handler) if is_librarys else None
            if state is None and is_librarys and (found := self.registration(lambda: frames, mvar)):
                state = found.state
            self._states[code] = state
        return self._states[code]

    def registration(self, frames: Callable[[], Stack], mvar: int) -> Registration | None:
        if mvar not in self._registered and len(self._seen) < MAX_OBJECTS:
            if handler := self._handler(frames()):
                self._read_tables(handler)
        return self._registered.get(mvar)

    def _handler(self, frames: Stack) -> Closure | None:
        for slot, table in islice(frames.frames(), 3):
            if table.type == ClosureType.CATCH_FRAME:
                return self._inspector.closure(
                    self._heap.field(slot, self._heap.layout.catch_handler)
                )
        return None

    def _by_name(self, handler: Closure) -> ThreadState | None:
        names = [each.constructor for each in references.held_by(handler)]
        called = references.in_code(self._inspector, handler.table.address).code
        names += [each.name for each in called]
        if any("GHC.Event.TimerManager" in name for name in names):
            return ThreadState.DELAY
        return ThreadState.IO if any("GHC.Event.Manager" in name for name in names) else None

    def _read_tables(self, handler: Closure) -> None:
        """Follow a handler's data for a few steps, and all the way once that is the manager's."""
        pending = deque((each, _STEPS_TO_A_TABLE) for each in references.held_by(handler))
        while pending and len(self._seen) < MAX_OBJECTS:
            closure, steps = pending.popleft()
            with contextlib.suppress(BadDataError):
                if closure.address in self._seen:
                    continue
                self._seen.add(closure.address)
                if closure.constructor.startswith("GHC.Event."):
                    steps = MAX_OBJECTS
                    self._note(closure)
                if steps:
                    most = _STRIPES if steps <= _STEPS_TO_A_TABLE else MAX_OBJECTS
                    pending += ((each, steps - 1) for each in _parts(closure, most))

    def _note(self, entry: Closure) -> None:
        if entry.constructor in ("GHC.Event.PSQ.Bin", "GHC.Event.PSQ.Tip") and len(entry.raw) > 1:
            found = Registration(ThreadState.DELAY, deadline=entry.raw[1])  # After the key.
        elif entry.constructor == "GHC.Event.Manager.FdData":
            descriptor, _, events = entry.raw_words(3)
            found = Registration(
                ThreadState.IO, None, descriptor & 0xFFFFFFFF, bool(events & _EVENT_WRITE)
            )
        else:
            return
        for held in references.held_by(entry.field(0)):
            if held.table.type in MVARS:
                self._registered[held.address] = found


def _parts(closure: Closure, most: int) -> list[Closure]:
    kind = closure.table.type
    if kind in MVARS or kind in VARIABLES:
        return list(filter(None, [closure.contents()]))
    if kind in ARRAYS:
        return list(islice(closure.elements(), most))
    # `atomicModifyIORef` leaves the table behind a selector.
    return closure.fields if kind in CONSTRUCTORS or kind == ClosureType.THUNK_SELECTOR else []

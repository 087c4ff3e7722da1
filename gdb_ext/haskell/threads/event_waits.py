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
_STRIPES = 32  # The I/O manager's table has this many parts.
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
        """Return DELAY or IO if a wait on an MVar is really one of those."""
        handler = self._handler(frames)
        if handler is None:
            return None
        code = handler.table.address
        if code not in self._states:
            self._states[code] = self._state_of(handler, frames, mvar)
        return self._states[code]

    def _state_of(self, handler: Closure, frames: Stack, mvar: int) -> ThreadState | None:
        place = self._inspector.program.place(handler.table.address)
        if place is None or place.origin >= Origin.PROGRAM:
            return None
        if (state := self._by_name(handler)) is not None:
            return state
        registration = self.registration(lambda: frames, mvar)
        return registration.state if registration else None

    def registration(self, frames: Callable[[], Stack], mvar: int) -> Registration | None:
        """Return the entry of a manager's table whose callback would fill an MVar."""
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
        names = [held.constructor for held in references.held_by(handler)]
        called = references.in_code(self._inspector, handler.table.address).code
        names += [place.name for place in called]
        if any("GHC.Event.TimerManager" in name for name in names):
            return ThreadState.DELAY
        return ThreadState.IO if any("GHC.Event.Manager" in name for name in names) else None

    def _read_tables(self, handler: Closure) -> None:
        """Follow a handler's data for a few steps, and all the way once that is the manager's."""
        pending = deque((held, _STEPS_TO_A_TABLE) for held in references.held_by(handler))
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
                    pending += ((part, steps - 1) for part in _parts(closure, most))

    def _note(self, entry: Closure) -> None:
        if entry.constructor in ("GHC.Event.PSQ.Bin", "GHC.Event.PSQ.Tip") and len(entry.raw) > 1:
            event = Registration(ThreadState.DELAY, deadline=entry.raw[1])  # After the key.
        elif entry.constructor == "GHC.Event.Manager.FdData":
            descriptor, _, events = entry.raw_words(3)
            event = Registration(
                ThreadState.IO, None, descriptor & 0xFFFFFFFF, bool(events & _EVENT_WRITE)
            )
        else:
            return
        for held in references.held_by(entry.field(0)):
            if held.table.type in MVARS:
                self._registered[held.address] = event


def _parts(closure: Closure, most: int) -> list[Closure]:
    kind = closure.table.type
    if kind in MVARS or kind in VARIABLES:
        return list(filter(None, [closure.contents()]))
    if kind in ARRAYS:
        return list(islice(closure.elements(), most))
    # `atomicModifyIORef` leaves the table behind a selector.
    return closure.fields if kind in CONSTRUCTORS or kind == ClosureType.THUNK_SELECTOR else []

"""Recognises the threads that the runtime starts for its own ends."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.labels import UNKNOWN_CODE, owner_in
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import held_by_frame
from gdb_ext.model.frames import Site

_FRAMES_READ = 12
# The labels of the runtime's own threads. Finalizers and signal handlers run the user's code, so
# they are not listed.
HELPER_LABELS = ("IOManager on cap", "TimerManager")
_EVENT_MODULES = (
    "GHC.Event.Manager",
    "GHC.Event.TimerManager",
    "GHC.Event.EPoll",
    "GHC.Event.Poll",
    "GHC.Event.Array",
    "GHC.Event.Internal.Backend",
)


def runs_event_loop(
    inspector: Inspector, sites: Sequence[Site], stack: Callable[[], Stack], is_in_call: bool
) -> bool:
    """Return whether a thread with these innermost frames is the I/O or the timer manager."""
    places = [inspector.program.place(site.address) for site in sites]
    names = [owner_in(place.name) or place.name for place in places if place]
    if UNKNOWN_CODE in names and is_in_call:
        with contextlib.suppress(BadDataError):  # The managers' loops hold their state.
            for frame, table in islice(stack().frames(), _FRAMES_READ):
                held = held_by_frame(inspector, frame, table)
                names += [closure.constructor for closure in held]
    return any(name.startswith(_EVENT_MODULES) for name in names)

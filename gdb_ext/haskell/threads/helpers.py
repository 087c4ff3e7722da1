"""Recognises the threads that the runtime starts for its own ends."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.labels import UNKNOWN_CODE, owner_in
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import held_by_frame
from gdb_ext.haskell.values.references import held_by
from gdb_ext.model.frames import Site

_FRAMES_READ = 12
# The labels of the runtime's own threads. Finalizers and signal handlers run the user's code, so
# they are not listed.
HELPER_LABELS = ("IOManager on cap", "TimerManager")
# The handler that cleans up after GHC.Event.Manager.loop, and the frames of any forked thread.
_BENEATH_LOOP = (ClosureType.CATCH_FRAME, ClosureType.CATCH_FRAME, ClosureType.STOP_FRAME)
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
    if UNKNOWN_CODE in names:
        with contextlib.suppress(BadDataError):  # The managers' loops hold their state.
            frames = list(islice(stack().frames(), _FRAMES_READ))
            for frame, table in frames if is_in_call else _loop_frames(frames):
                held = held_by_frame(inspector, frame, table)
                if not is_in_call:  # Where the loop yields, its frame has only the loop's closure.
                    held += [part for closure in held for part in held_by(closure)]
                names += [closure.constructor for closure in held]
    return any(name.startswith(_EVENT_MODULES) for name in names)


def _loop_frames(frames: list[tuple[int, InfoTable]]) -> list[tuple[int, InfoTable]]:
    """Return the frame that would be the I/O manager's loop, if a stack ends as that thread's does.

    Any thread holds the manager while it registers a wait, but it does so under a mask's frame.
    """
    count = len(_BENEATH_LOOP)
    if tuple(table.type for _, table in frames[-count:]) != _BENEATH_LOOP:
        return []
    return frames[-count - 1 : -count]

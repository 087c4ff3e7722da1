"""Shows gdb the frames of a thread that no OS thread is running, without writing a register.

Such a thread is *parked*. The unwinder gives its frames as the callers of the current OS thread's
innermost frame.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import gdb

from gdb_ext.debugger.host import settings
from gdb_ext.model.trace import Trace


class Overlay(NamedTuple):
    """A parked thread's frames, shown in place of an OS thread's callers."""

    language: str
    thread: int  # The id of the parked thread.
    os_thread: gdb.InferiorThread
    trace: Callable[[], Trace]
    is_past: bool = False  # Whether the frames are those of an earlier moment of any thread.


class ParkedThread:
    """The parked thread that the user has selected, until the program runs."""

    def __init__(self) -> None:
        self._overlay: Overlay | None = None
        for event in (gdb.events.cont, gdb.events.exited, gdb.events.clear_objfiles):
            event.connect(self._drop)

    def current(self) -> Overlay | None:
        overlay = self._overlay
        return overlay if overlay and overlay.os_thread == gdb.selected_thread() else None

    def show(self, overlay: Overlay | None) -> None:
        if overlay is not self._overlay:
            self._set(overlay)
            gdb.invalidate_cached_frames()

    def leave_past(self) -> None:
        if self._overlay and self._overlay.is_past:
            self.show(None)
            gdb.newest_frame().select()

    def _drop(self, event: object) -> None:
        if self._overlay:
            self._set(None)

    def _set(self, overlay: Overlay | None) -> None:
        self._overlay = overlay
        settings.shows_past = overlay is not None and overlay.is_past


def first_parked_level() -> int:
    """Return the level of a parked thread's first frame.

    That frame follows the OS thread's innermost frame and the functions inlined there.
    """
    frame = gdb.newest_frame()
    while frame.type() == gdb.INLINE_FRAME and (older := frame.older()):
        frame = older
    return frame.level() + 1

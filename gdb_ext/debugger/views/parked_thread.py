"""Shows gdb the frames of a thread that no OS thread is running, without writing a register.

The unwinder gives them as the callers of the current OS thread's innermost frame.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import gdb

from gdb_ext.model.trace import Trace


class Overlay(NamedTuple):
    thread: int
    host: gdb.InferiorThread
    trace: Callable[[], Trace]


_overlay: Overlay | None = None


def current() -> Overlay | None:
    return _overlay if _overlay and _overlay.host == gdb.selected_thread() else None


def first_level() -> int:
    """The level at which the thread's frames start: after the host's, and what is inlined there."""
    frame = gdb.newest_frame()
    while frame.type() == gdb.INLINE_FRAME and (older := frame.older()):
        frame = older
    return frame.level() + 1


def show(overlay: Overlay | None) -> None:
    global _overlay
    if overlay is not _overlay:
        _overlay = overlay
        gdb.invalidate_cached_frames()


def _drop(event: object) -> None:
    global _overlay
    _overlay = None


def watch() -> None:
    for registry in (gdb.events.cont, gdb.events.exited, gdb.events.clear_objfiles):
        registry.connect(_drop)

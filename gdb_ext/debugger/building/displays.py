"""Keeps the expressions of `display`, which gdb forgets when it loads a program.

gdb reads one in the scope of a frame, so each waits for the first stop at which it can be read.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import gdb

from gdb_ext.debugger.host import saving
from gdb_ext.debugger.host.errors import Errors


class Displays:
    def __init__(self, errors: Errors, is_stepping: Callable[[], bool]) -> None:
        self._waiting: list[saving.Display] = []
        self._is_stepping = is_stepping
        gdb.events.stop.connect(errors.contained(self._stopped))

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        listed = saving.displays()
        yield
        self._waiting += listed

    def _stopped(self, event: gdb.StopEvent) -> None:
        if self._is_stepping():
            return
        for display in list(self._waiting):
            if saving.names_are_in_scope(display.expression):
                self._waiting.remove(display)
                saving.add_display(display)

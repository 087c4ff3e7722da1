"""Disables the user's breakpoints while gdb looks them up without our names.

gdb gives up on an enabled breakpoint that it cannot find, but lets a disabled one wait.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.symbols.breakpoints import is_by_source


class PausedBreakpoints:
    def __init__(self, errors: Errors) -> None:
        self._paused: list[tuple[gdb.Breakpoint, int]] = []  # With their `enable count`s.
        self._is_held = False
        gdb.events.clear_objfiles.connect(errors.contained(self._files_cleared))
        gdb.events.new_objfile.connect(errors.contained(self._file_loaded))
        gdb.events.before_prompt.connect(errors.contained(lambda *_: self.resume()))
        gdb.events.cont.connect(errors.contained(self._running))

    def pause(self) -> None:
        """Disable the breakpoints until `resume`."""
        for breakpoint in gdb.breakpoints():
            if is_by_source(breakpoint) and breakpoint.enabled:
                self._paused.append((breakpoint, queries.enable_count(breakpoint)))
                breakpoint.enabled = False

    def resume(self) -> None:
        while self._paused and not self._is_held:
            breakpoint, count = self._paused.pop()
            if not breakpoint.is_valid():
                continue
            if count:  # Enabling it in any other way sets the count to zero.
                queries.run_quietly(f"enable count {count} {breakpoint.number}")
            else:
                breakpoint.enabled = True

    def hold(self) -> bool:
        """Pause until a program is loaded or runs. Return whether there are any breakpoints."""
        self.pause()
        self._is_held = any(map(is_by_source, gdb.breakpoints()))
        return self._is_held

    def release(self) -> None:
        """Let the next `resume` take effect."""
        self._is_held = False

    def _running(self, event: object) -> None:
        if self._is_held:
            self.release()
            self.resume()

    def _files_cleared(self, event: object) -> None:
        self.release()
        self.pause()

    def _file_loaded(self, event: gdb.NewObjFileEvent) -> None:
        if event.new_objfile.owner is None:
            self.resume()

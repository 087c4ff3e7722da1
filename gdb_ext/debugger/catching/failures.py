"""Stops where a test fails, says why, and selects the test's own frame."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

import gdb

from gdb_ext.debugger.history.describing import excerpt_at
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.inferior import code_address, frames_from, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.failures import Failure, FailureWatcher, Focus
from gdb_ext.model.language import Runtime
from gdb_ext.render.exceptions import failure_lines

if TYPE_CHECKING:
    from gdb_ext.debugger.history.travel import Travel

_MAX_FRAMES = 2100


class Failures:
    """What the catchpoints for failing tests share. Each hit is decoded once for all of them."""

    def __init__(self, session: Session, language: str) -> None:
        self._session = session
        self._language = language
        self._watcher: FailureWatcher | None = None
        self._watched: tuple[int, Runtime | None] = 0, None  # The watcher's process and runtime.
        self._current: Failure | None = None
        self._answers_left = 0
        # With several threads, gdb may test other hits before it reports a stop.
        self._waiting: dict[int, tuple[Failure, Callable[[], Travel]]] = {}  # By OS thread.
        self._shown: tuple[Failure, Focus, gdb.Frame | None] | None = None
        gdb.events.cont.connect(self._resumed)

    def _resumed(self, event: object) -> None:
        self._shown = None

    def at_hit(self, catchpoints: int, travel: Callable[[], Travel]) -> Failure | None:
        """Return the failure at this hit, if any. Each of the catchpoints asks once."""
        if not self._answers_left:
            self._current = self._observe()
            self._answers_left = max(catchpoints, 1)
            thread = gdb.selected_thread().global_num
            self._waiting.pop(thread, None)
            if self._current:
                self._waiting[thread] = self._current, travel
        self._answers_left -= 1
        return self._current

    def _observe(self) -> Failure | None:
        session, inferior = self._session, gdb.selected_inferior()
        runtime = session.runtime(self._language)
        if self._watcher is None or self._watched != (inferior.pid, runtime):
            assert runtime.failure_watcher is not None
            is_same_process = self._watched[0] == inferior.pid
            self._watcher = runtime.failure_watcher(self._watcher if is_same_process else None)
            self._watched = inferior.pid, runtime
        registers = session.call_registers()
        observed = self._watcher.observe(read_memory(), registers, session.forcing.fresh)
        for address, data in observed.writes.items():
            inferior.write_memory(address, data)
        return observed.failure

    def select(self) -> gdb.Frame | None:
        """At a stop for a failure: select its frame, in the past if need be, and return that."""
        self._answers_left = 0
        if waiting := self._waiting.pop(gdb.selected_thread().global_num, None):
            failure, travel = waiting
            try:
                focus = failure.focus(read_memory())
            except InspectError as error:
                focus = Focus(notes=(f"the test's frame cannot be found: {error}",))
            if focus.past:
                travel().enter(*focus.past)
            start = gdb.selected_frame() if focus.past else gdb.newest_frame()
            frames = islice(frames_from(start), _MAX_FRAMES if focus.pc else 0)
            frame = next((frame for frame in frames if frame.pc() == focus.pc), None)
            if frame:
                frame.select()
            self._shown = failure, focus, frame
        return self._shown[2] if self._shown else None

    def report(self, hit: list[gdb.Breakpoint]) -> None:
        """Select the frame of the failure that gdb has stopped for, and say what has failed."""
        self.select()
        if self._shown is None or all(breakpoint.silent for breakpoint in hit):
            return
        failure, focus, frame = self._shown
        session, prefix = self._session, declaration_named(self._language).prefix
        position = frame.find_sal() if frame else None
        place = ""
        if position and position.symtab:
            place = f"{position.symtab.filename}:{position.line}"
        lines = failure_lines(failure, focus, place, prefix)
        # Any command of ours would make gdb run those of the breakpoint, in the middle of this.
        if frame and not session.console.front_end and not any(one.commands for one in hit):
            heading, source = queries.select_frame(frame.level())
            source = excerpt_at(session, code_address(frame)) or source
            lines += [f"#{frame.level():<2} {heading}", *source]
        session.console.write(lines)

"""Breakpoints that stop where an expression gives a NaN that it was not given."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.history.conditional import ConditionalBreakpoints
from gdb_ext.debugger.history.describing import describer_for, past_of
from gdb_ext.debugger.history.recording import Recording
from gdb_ext.debugger.history.traces import show_caller
from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.languages import declaration_named, language_named
from gdb_ext.model.past import NewNan
from gdb_ext.render.past import nan_lines


class NanCatchpoints:
    def __init__(self, session: Session, recording: Recording, language: str) -> None:
        self._session = session
        self._recording = recording
        self._language = language
        function = f"{declaration_named(language).prefix}_nan"
        self.breakpoints = ConditionalBreakpoints(session.errors, function, recording.update)
        self._has_reported = False  # In this process.
        self._found: NewNan | None = None
        recording.wants_nan = lambda: bool(self.breakpoints.enabled)
        recording.on_new_process.append(self._forget_process)
        gdb.events.stop.connect(session.errors.contained(self._stopped))
        gdb.events.new_objfile.connect(session.errors.contained(self._loaded))

    def _loaded(self, event: object) -> None:
        if self.breakpoints.enabled and not gdb.selected_inferior().pid:
            self._recording.update()

    def _forget_process(self) -> None:
        self._has_reported = False

    def create(self) -> gdb.Breakpoint:
        """Make a catchpoint, even before a program is loaded."""
        location = language_named(self._language).nan_location
        assert location is not None  # A language without a past does not offer this.
        return self.breakpoints.create(location, "")

    def stops(self) -> bool:
        """The first NaN counts even if it was given: code without probes has then made it."""
        past = past_of(self._session, self._language)
        self._found = past.new_nan(read_memory(), self._session.call_registers())
        return self._found is not None and not (self._found.given_in and self._has_reported)

    def _stopped(self, event: gdb.StopEvent) -> None:
        found, self._found = self._found, None
        hit = self.breakpoints.were_hit(event)
        if found and hit:
            self._has_reported = True
            if not all(breakpoint.silent for breakpoint in hit):
                self._session.console.report(nan_lines(found, describer_for(self._session)))
            show_caller(self._session, hit)

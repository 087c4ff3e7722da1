"""Breakpoints that stop where an exception is raised, and say what it is."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import breakpoints_hit, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.views.backtrace import Backtrace, Options
from gdb_ext.debugger.views.parked_thread import ParkedThread
from gdb_ext.debugger.views.pretty_printers import typed_value
from gdb_ext.debugger.views.thread_selection import ThreadSelection
from gdb_ext.languages import language_named
from gdb_ext.model.exceptions import ExceptionAccess, Raise, RaiseFilter, RaiseWatcher
from gdb_ext.model.trace import Trace
from gdb_ext.render.exceptions import raise_lines


class Catchpoints:
    """All the catchpoints of one language. They share one look at each raise."""

    def __init__(self, session: Session, parked: ParkedThread, language: str, prefix: str) -> None:
        self.errors = session.errors
        self._session = session
        self._parked = parked
        self._language = language
        self._variable = f"{prefix}_exception"
        self._watchers: dict[int, RaiseWatcher] = {}  # For the current process, by its id.
        self._current: Raise | None = None
        self._askers: set[int] = set()  # The catchpoints that have been told of `_current`.
        self._to_report: Raise | None = None
        self._probe: _PauseProbe | None = None
        gdb.events.stop.connect(self.errors.contained(self._report))
        gdb.events.breakpoint_deleted.connect(self.errors.contained(self._update_probe))

    def add(self, type_name: str, only_uncaught: bool) -> None:
        access = self._access()
        wanted = access.filter(type_name, only_uncaught)
        catchpoint = _Catchpoint(self, access.raise_location, wanted)
        self._update_probe()
        self._session.console.write(
            [f"Breakpoint {catchpoint.number} catches {wanted.description}."]
        )
        if wanted.warning:
            say(wanted.warning)

    def stops_for(self, catchpoint: _Catchpoint) -> bool:
        """Return whether a catchpoint stops at this hit.

        The raise is decoded once and shared by all catchpoints, so a second call from the same one
        means a new raise.
        """
        if not self._askers or catchpoint.number in self._askers:
            self._current = self._watcher().observe(read_memory(), self._session.call_registers())
            self._askers.clear()
        self._askers.add(catchpoint.number)
        if self._current is None or not catchpoint.wanted.matches(self._current):
            return False
        self._to_report = self._current
        return True

    def observe_pause(self) -> None:
        if any(each.enabled and each.wanted.needs_pauses for each in self._all()):
            self._watcher().observe_pause(read_memory(), self._session.registers())

    def _access(self) -> ExceptionAccess:
        access = self._session.runtime(self._language).exceptions
        assert access is not None  # Only a language that has this has the command.
        return access

    def _watcher(self) -> RaiseWatcher:
        process = gdb.selected_inferior().pid
        self._watchers = {process: self._access().watcher(self._watchers.get(process))}
        return self._watchers[process]

    def _all(self) -> list[_Catchpoint]:
        ours = (each for each in gdb.breakpoints() if isinstance(each, _Catchpoint))
        return [each for each in ours if each.owner is self]

    def _update_probe(self, deleted: gdb.Breakpoint | None = None) -> None:
        """Enable the pause probe only while a catchpoint needs it.

        It is never deleted, because gdb may be in the middle of deleting other breakpoints.
        """
        is_wanted = any(each is not deleted and each.wanted.needs_pauses for each in self._all())
        if self._probe is not None and self._probe.is_valid():
            if self._probe.enabled != is_wanted and deleted is not self._probe:
                self._probe.enabled = is_wanted
        elif is_wanted and deleted is None:
            self._probe = _PauseProbe(self, self._access().pause_location)

    def _report(self, event: gdb.StopEvent) -> None:
        found, self._to_report = self._to_report, None
        self._askers.clear()
        hit = [each for each in breakpoints_hit(event) if isinstance(each, _Catchpoint)]
        if found is None or not hit:
            return
        session, value_type = self._session, language_named(self._language).value_type
        gdb.set_convenience_variable(self._variable, typed_value(value_type, found.pointer))
        if not all(each.silent for each in hit):
            style = session.console.style()
            session.console.write(
                raise_lines(session.program, self._language, found, style, self._lines)
            )
        if found.is_asynchronous:
            selection = ThreadSelection(session, self._parked, self._language)
            for thread in selection.read().all:
                if thread.id == found.thread:
                    selection.select(thread)

    def _lines(self, trace: Trace) -> list[str]:
        return Backtrace(self._session, trace).lines(Options())


class _Catchpoint(gdb.Breakpoint):
    explains_its_stop = True

    def __init__(self, owner: Catchpoints, location: str, wanted: RaiseFilter) -> None:
        self.owner = owner
        self.wanted = wanted
        super().__init__(location)

    def stop(self) -> bool:
        stops = self.owner.errors.contained(self.owner.stops_for)(self)
        return stops is not False  # After an error we stop, so that the user sees it.


class _PauseProbe(gdb.Breakpoint):
    """Looks at each thread as the runtime pauses it, and never stops."""

    def __init__(self, owner: Catchpoints, location: str) -> None:
        self._observe = owner.errors.contained(owner.observe_pause)
        super().__init__(location, internal=True)

    def stop(self) -> bool:
        self._observe()
        return False

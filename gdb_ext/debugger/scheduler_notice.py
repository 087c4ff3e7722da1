"""Tells the user where a language's stacks are, when a stop lands in the runtime instead."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

import gdb

from gdb_ext.debugger.catching.condition import caught_by
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import breakpoints_hit, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.model.trace import Tracer

_MAX_FRAMES = 40
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT")


class SchedulerNotice:
    def __init__(self, session: Session, is_stepping: Callable[[], bool]) -> None:
        self._session = session
        self._is_stepping = is_stepping
        # The processes that we have warned, until they next stop in the program's own code.
        self._told: set[int] = set()
        self._cores_seen: set[int] = set()
        gdb.events.stop.connect(session.errors.contained(self._stopped))
        gdb.events.before_prompt.connect(session.errors.contained(self._before_prompt))

    def _stopped(self, event: gdb.StopEvent) -> None:
        if isinstance(event, gdb.SignalEvent) and event.stop_signal in _CRASHES:
            if any(runtime.threads for runtime in self._session.runtimes.values()):
                say(self._session.notice("crashed"))
        elif not any(map(caught_by, breakpoints_hit(event))):  # A catchpoint explains its own stop.
            self._check()

    def _before_prompt(self, *event: object) -> None:
        """Check for a core here, because gdb sends no stop event when it opens one."""
        pid = gdb.selected_inferior().pid
        if pid not in self._cores_seen and queries.is_core():
            self._cores_seen.add(pid)
            self._check()

    def _check(self) -> None:
        thread, pid = gdb.selected_thread(), gdb.selected_inferior().pid
        if thread is None or not thread.is_stopped() or self._is_stepping():
            return
        program, runtimes = self._session.program, self._session.runtimes.values()
        schedulers = [runtime.threads for runtime in runtimes if runtime.threads]
        registers = self._session.registers()
        if not schedulers or program.arch.sp not in registers:
            return
        levels = Tracer(program, (), read_memory()).levels(registers, True)
        for level in islice(levels, _MAX_FRAMES):
            if program.place(level.site.pc):
                self._told.discard(pid)
                return
            if any(scheduler.is_scheduling(level.site.pc) for scheduler in schedulers):
                if pid not in self._told:
                    self._told.add(pid)
                    say(self._session.notice("in_scheduler"))
                return

"""Tells the user that an assignment to a source variable changed nothing.

The symbol file makes each such variable a copy, since its value may be shared. gdb would assign to
the copy in silence, but for an empty write to `ASSIGNED_ADDRESS`, which it reports to us.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.session import Session
from gdb_ext.model.variables import ASSIGNED_ADDRESS

_MAX_WORDS = 1 << 16


class Assignments:
    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._session = session
        self.was_refused_in_print = False
        self._is_printing = False
        self._writes_to_come = 0  # Assigning to a record reports a write for each word.
        self._is_said_in_this_run = False
        gdb.events.memory_changed.connect(session.errors.contained(self._written))
        gdb.events.cont.connect(self._resumed)
        gdb.events.before_prompt.connect(self._print_ended)
        hooks.before("print", self._print_started)
        hooks.after("print", self._print_ended)

    def _print_started(self) -> None:
        self._is_printing, self.was_refused_in_print = True, False

    def _print_ended(self, event: object = None) -> None:
        self._is_printing = self.was_refused_in_print = False

    def _resumed(self, event: object) -> None:
        self._print_ended()
        self._is_said_in_this_run = False

    def _written(self, event: gdb.MemoryChangedEvent) -> None:
        to_come = int(event.address) - ASSIGNED_ADDRESS
        if event.length or not 0 <= to_come < _MAX_WORDS:
            return
        if self._writes_to_come:
            self._writes_to_come -= 1
            return
        self._writes_to_come, self.was_refused_in_print = to_come, self._is_printing
        thread = gdb.selected_thread()
        is_in_condition = thread is not None and thread.is_running()
        if not (is_in_condition and self._is_said_in_this_run):
            say(self._session.notice("assigned"))
        self._is_said_in_this_run = is_in_condition

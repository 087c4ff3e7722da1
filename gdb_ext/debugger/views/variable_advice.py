"""Explains a `print` or a condition that fails for want of a source variable."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.inferior import breakpoints_hit, read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.views.source_variables import read_variable, replace_numbers
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show

_FOR_CONDITIONS = "`set hs force on` would evaluate it"


class VariableAdvice:
    """gdb runs the hook after a command only if that succeeds. So a failure is seen later."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._session = session
        self._pending = ""
        self._is_given = False
        hooks.before("print", self._starting)
        hooks.after("print", self._succeeded)
        for event in (gdb.events.before_prompt, gdb.events.cont, gdb.events.gdb_exiting):
            event.connect(self._give)
        gdb.events.stop.connect(session.errors.contained(self._explain_conditions))

    def _starting(self) -> None:
        self._give()
        thread = gdb.selected_thread()
        if not self._is_given and thread is not None and thread.is_stopped():
            frame = gdb.selected_frame()
            for runtime in self._session.runtimes.values():
                if runtime.variables:
                    self._pending = runtime.variables.advice(frame.pc() - bool(frame.level()))

    def _succeeded(self) -> None:
        self._pending = ""

    def _give(self, event: object = None) -> None:
        if self._pending:
            say(self._pending)
            self._pending, self._is_given = "", True

    def _explain_conditions(self, event: gdb.StopEvent) -> None:
        """gdb says only that it cannot access memory."""

        def explain(name: str, value: gdb.Value) -> str:
            if reading := read_variable(self._session, value, read_memory()):
                shown = show(reading.value, Limits(elements=8, depth=2))
                say(f"the condition cannot read {name}, which is {shown}; {_FOR_CONDITIONS}")
            return name

        for each in breakpoints_hit(event):
            if each.is_valid() and each.condition and "$hs" not in each.condition:
                replace_numbers(each.condition, explain)

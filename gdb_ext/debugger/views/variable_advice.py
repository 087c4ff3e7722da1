"""After the first `print` that fails in code without source variables, says how to get them."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.session import Session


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

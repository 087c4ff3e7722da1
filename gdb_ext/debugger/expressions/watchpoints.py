"""Refuses a watchpoint on a language's value, which the collector moves and whose frame ends.

gdb would stop for changes that did not happen, and can abort.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable

import gdb

from gdb_ext.debugger.expressions import syntax
from gdb_ext.debugger.expressions.library_names import selected_place
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.inferior import read_memory, variables_of
from gdb_ext.debugger.host.version import LEAKS_FAILED_WATCHPOINTS
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS
from gdb_ext.model.memory import Memory
from gdb_ext.model.variables import Reading

_PREFIXES = "|".join(language.prefix for language in DECLARATIONS)
_OUR_FUNCTION = re.compile(rf"\$({_PREFIXES})(?!_watch\()(_\w+)?\s*\(")


class Watchpoints:
    def __init__(
        self, session: Session, hooks: Hooks, decode: Callable[[gdb.Value, Memory], Reading | None]
    ) -> None:
        self._decode = decode
        self._session = session
        self._refused: list[gdb.Breakpoint] = []
        gdb.events.breakpoint_created.connect(session.errors.contained(self._created))
        for command in ("watch", "rwatch", "awatch"):
            hooks.after(command, self._delete)
        if LEAKS_FAILED_WATCHPOINTS:
            hooks.before("rwatch", self._refuse_in_our_frame)
            hooks.before("awatch", self._refuse_in_our_frame)

    def _refuse_in_our_frame(self) -> None:
        """Refuse `rwatch` and `awatch` wherever they could fail; a hook cannot see the argument."""
        if selected_place(self._session) and list(variables_of(gdb.selected_frame(), False)):
            raise InspectError("This frame's variables cannot be watched; select a C frame first.")

    def _created(self, watchpoint: gdb.Breakpoint) -> None:
        expression = watchpoint.expression if watchpoint.visible else None
        if expression and self._reads_our_value(expression):
            # gdb is still using the watchpoint, so it cannot be deleted yet.
            watchpoint.enabled = False
            self._refused.append(watchpoint)
            if self._session.console.front_end:  # No hook runs after an editor's command.
                gdb.post_event(self._delete)

    def _reads_our_value(self, expression: str) -> bool:
        symbols = (gdb.lookup_symbol(name)[0] for name in syntax.variables_in(expression))
        types = (symbol.type for symbol in symbols if symbol and symbol.type)
        return bool(_OUR_FUNCTION.search(expression)) or any(map(self._session.is_our_type, types))

    def _delete(self) -> None:
        while self._refused:
            watchpoint = self._refused.pop()
            if watchpoint.is_valid():
                say(
                    f"watchpoint {watchpoint.number} is deleted: `{watchpoint.expression}` cannot "
                    f"be watched, as the collector moves it; {self._advice(watchpoint.expression)}"
                )
                watchpoint.delete()

    def _advice(self, expression: str | None) -> str:
        """Name the language's own command, if the expression is or may be a mutable variable."""
        session, memory = self._session, read_memory()
        accesses = [runtime.watching for runtime in session.runtimes.values() if runtime.watching]
        for access in accesses if expression else ():
            with contextlib.suppress(InspectError, gdb.error):
                value = gdb.parse_and_eval(str(expression))
                reading = self._decode(value, memory)
                if reading and (access.is_unevaluated(reading.value) or access.find(reading.value)):
                    return session.notice("watched_variable").format(expression=expression)
        return "break where it is written instead"

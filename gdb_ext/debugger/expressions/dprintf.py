"""Makes a `dprintf` in a language's code print that language's values, once for each pass.

gdb offers no event for a `dprintf`, and writes its command anew whenever a library is loaded. The
one place where we can run before that command is its condition, so `$hs_dprintf` is put there.
"""

from __future__ import annotations

import re

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.expressions.conditions import correct
from gdb_ext.debugger.host import dprintfs, queries
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.symbols.breakpoints import line_starts_among
from gdb_ext.languages import declaration_named

_GUARDED = re.compile(r'\$\w+_dprintf\("\d+"\)(?: && \((.*)\))?')


class Dprintfs:
    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._session = session
        self._is_updating = False
        self._has_any = False
        self._newest_breakpoint = ""
        self._last_hits: dict[tuple[int, int], Registers] = {}  # By dprintf and thread.
        hooks.after("dprintf", self.update)
        hooks.after("condition", self.update)
        # No hook runs after an editor's command.
        gdb.events.cont.connect(session.errors.contained(self._resumed))

    def _resumed(self, event: object) -> None:
        newest = str(gdb.convenience_variable("bpnum"))
        if self._has_any or newest != self._newest_breakpoint:
            self._newest_breakpoint = newest
            self.update()

    def update(self) -> None:
        """Guard each dprintf that is in a language's code, or is pending and so may come to be."""
        if self._is_updating:  # Our own `condition` has run the hook.
            return
        self._is_updating = True
        try:
            numbers = dprintfs.dprintf_numbers()
            self._has_any = bool(numbers)
            for dprintf in filter(None, map(dprintfs.read_dprintf, numbers)):
                self._guard(dprintf)
        finally:
            self._is_updating = False

    def _guard(self, dprintf: dprintfs.Dprintf) -> None:
        session = self._session
        places = filter(None, map(session.program.place, dprintf.addresses))
        languages = [place.image.language.name for place in places if place.image.language]
        if not dprintf.addresses:
            languages = list(session.runtimes)
        if not languages:
            return
        guarded = _GUARDED.fullmatch(dprintf.condition)
        users_condition = (guarded[1] or "") if guarded else dprintf.condition
        users_condition = correct(session, dprintf.number, users_condition, dprintf.addresses)
        condition = f'${declaration_named(languages[0]).prefix}_dprintf("{dprintf.number}")'
        if users_condition:
            condition += f" && ({users_condition})"
        if condition != dprintf.condition:
            dprintfs.set_condition(dprintf.number, condition)

    def should_print(self, number: int, language: str) -> bool:
        """Return whether a hit starts a new pass of the line; if so, use the language's printf."""
        program, address = self._session.program, gdb.newest_frame().pc()
        dprintf = dprintfs.read_dprintf(number)
        if dprintf is None or program.place(address) is None:
            return True
        if address not in line_starts_among(program, set(dprintf.addresses)):
            return False
        # As in `FalseHits`, the return from a signal handler looks like another hit.
        key, registers = (number, gdb.selected_thread().global_num), self._session.registers()
        is_same = self._last_hits.get(key, registers) == registers
        self._last_hits[key] = registers
        if is_same and queries.may_be_back_from_signal_handler():
            return False
        if dprintf.command.startswith("printf "):
            dprintfs.set_command(number, f"{declaration_named(language).prefix} {dprintf.command}")
        return True

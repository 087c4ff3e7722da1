"""Lets a convenience variable that was set to a source variable be set again.

After `set $last = count`, gdb takes `$last` for `count` itself, which cannot be assigned. So we
replace it with a plain copy.
"""

from __future__ import annotations

from collections.abc import Callable

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.words import is_unevaluated_number, key_of
from gdb_ext.debugger.session import Session


def keep_assignable(session: Session, hooks: Hooks, is_lost: Callable[[gdb.Value], bool]) -> None:
    def copy(event: object = None) -> None:
        _copy_source_variables(session, is_lost)

    for command in ("set", "set variable", "print", "call"):
        hooks.after(command, copy)
    gdb.events.cont.connect(session.errors.contained(copy))  # An editor's commands run no hook.


def _copy_source_variables(session: Session, is_lost: Callable[[gdb.Value], bool]) -> None:
    for name in queries.convenience_variables():
        value = gdb.convenience_variable(name)
        if value is None or not key_of(value):
            continue
        with gdb.with_parameter("language", "c"):
            copy = gdb.parse_and_eval(f"{{${name}}}")[0]
        if is_unevaluated_number(value) and not is_unevaluated_number(copy):
            if is_lost(value):
                say(f"${name} is void, as the program no longer has that number")
            else:
                say(session.notice("copied_thunk").format(name=name))
            gdb.set_convenience_variable(name, None)
        else:
            gdb.set_convenience_variable(name, copy)

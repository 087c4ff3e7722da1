"""Lets a convenience variable that was set to a source variable be set again.

After `set $last = count`, gdb takes `$last` for `count` itself, which cannot be assigned. So we
replace it with a plain copy.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import Errors, say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.words import is_unevaluated_number, key_of


def keep_assignable(errors: Errors, hooks: Hooks) -> None:
    for command in ("set", "set variable", "print", "call"):
        hooks.after(command, _copy_source_variables)
    gdb.events.cont.connect(errors.contained(_copy_source_variables))  # For editors.


def _copy_source_variables(event: object = None) -> None:
    for name in queries.convenience_variables():
        value = gdb.convenience_variable(name)
        if value is None or not key_of(value):
            continue
        with gdb.with_parameter("language", "c"):
            copy = gdb.parse_and_eval(f"{{${name}}}")[0]
        if is_unevaluated_number(value) and not is_unevaluated_number(copy):
            say(f"${name} is void, as that number is not evaluated; $hs(VARIABLE) keeps a thunk")
            gdb.set_convenience_variable(name, None)
        else:
            gdb.set_convenience_variable(name, copy)

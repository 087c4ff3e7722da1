"""Makes `whatis` show a source variable's type as it is written.

gdb tidies any name that parses as C++, which turns `IO ()` into `IO()`. It leaves alone what a type
printer returns.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.words import key_in


class TypeNames:
    """A type printer, and its own recognizer."""

    name = "fun-gdb"
    enabled = True

    def instantiate(self) -> TypeNames:
        return self

    def recognize(self, value_type: gdb.Type) -> str | None:
        return value_type.name if key_in(value_type) not in ("", value_type.name) else None

"""Which function prints which constructor."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.haskell.values.closure import Closure
from gdb_ext.model.values import Limits, Node

Printer = Callable[[Closure, Limits], Node | None]

_printers: dict[str, Printer] = {}


def printer(module: str, *constructors: str) -> Callable[[Printer], Printer]:
    """Register a function for constructors of the module that defines them.

    It may return None, to have the constructor shown with its fields as usual.
    """

    def register(function: Printer) -> Printer:
        _printers.update({f"{module}.{name}": function for name in constructors})
        return function

    return register


def printer_for(qualified_name: str) -> Printer | None:
    if qualified_name.startswith("GHC.Tuple") and qualified_name.endswith(",)"):
        qualified_name = "GHC.Tuple.(,)"
    return _printers.get(qualified_name)

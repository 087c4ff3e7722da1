"""Which function prints which constructor, and what happens when a user's own printer fails."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from gdb_ext.errors import BadDataError, InspectError, summarise
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.values.closure import LAZY, Closure, ShapeError
from gdb_ext.model.language import Report
from gdb_ext.model.values import Items, Limits, Node, Value

Printer = Callable[[Closure, Limits], Node | None]

_UNEVALUATED = (*LAZY, ClosureType.BLACKHOLE, ClosureType.IND_STATIC)
_printers: dict[str, Printer] = {}


def printer(module: str, *constructors: str) -> Callable[[Printer], Printer]:
    """Register a function for constructors of the module that defines them.

    The function may return None, to have the constructor shown with its fields as usual.
    """

    def register(function: Printer) -> Printer:
        _printers.update({f"{module}.{name}": function for name in constructors})
        return function

    return register


TypedPrinter = Callable[[Closure, Type, Limits], Node | None]
_typed_printers: dict[str, TypedPrinter] = {}


def typed_printer(*type_names: str) -> Callable[[TypedPrinter], TypedPrinter]:
    """Register a function for types that the heap does not show: newtypes, and unboxed arrays."""

    def register(function: TypedPrinter) -> TypedPrinter:
        _typed_printers.update(dict.fromkeys(type_names, function))
        return function

    return register


def typed_form(closure: Closure, of: Type, limits: Limits) -> Node | None:
    """Return what a type's printer makes of an evaluated closure; None if it has no printer."""
    function = _typed_printers.get(of[0])
    if function is None or closure.table.type in _UNEVALUATED:
        return None
    try:
        return function(closure, of, limits)
    except ShapeError:
        return None


def _printer_for(qualified_name: str) -> Printer | None:
    # One printer serves tuples of every size, in whichever module a series defines them.
    if qualified_name.startswith("GHC.Tuple") and qualified_name.endswith(",)"):
        qualified_name = "GHC.Tuple.(,)"
    return _printers.get(qualified_name)


class PrinterError(InspectError):
    """A bug in a printer that the user registered."""


def library_form(closure: Closure, limits: Limits, report: Report) -> Node | None:
    """Return what a constructor's printer makes of it, or None if it is to be shown as usual."""
    function = _printer_for(closure.constructor)
    if function is None:
        return None
    is_built_in = getattr(function, "__module__", "").startswith(f"{__package__}.")
    if is_built_in:
        try:
            return function(closure, limits)
        except ShapeError:  # This version of the type has other fields.
            return None
    return _UsersPrinter(function, closure.constructor, report).run(closure, limits)


class _UsersPrinter(NamedTuple):
    """Calls code that is not ours, so any exception from it is that code's failure."""

    function: Printer
    constructor: str
    report: Report

    def run(self, closure: Closure, limits: Limits) -> Node | None:
        try:
            node: object = self.function(closure, limits)
        except BadDataError:
            raise
        except Exception as error:
            self._fail(summarise(error), error)
            return None
        if node is not None and not isinstance(node, Node):
            self._fail(f"it returned a {type(node).__name__}, and not an Atom or the like", None)
            return None
        if isinstance(node, Items):
            return node._replace(items=partial(self._items, node.items))
        return node

    def _items(self, items: Callable[[], Iterable[Value]]) -> Iterator[Value]:
        try:
            yield from items()
        except BadDataError:
            raise
        except Exception as error:
            self._fail(summarise(error), error)
            raise BadDataError("its printer failed") from error

    def _fail(self, reason: str, cause: Exception | None) -> None:
        error = PrinterError(f"the printer for {self.constructor} failed: {reason}")
        error.__cause__ = cause
        self.report(error)

"""gdb pretty-printers for the words that a language's variables hold."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import gdb
import gdb.printing

from gdb_ext.debugger import session
from gdb_ext.debugger.host import console
from gdb_ext.debugger.host.errors import contained, explain
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.model.values import Limits, Stored, Value, named_parts
from gdb_ext.render.value import placeholder, show

UNLIMITED = 1 << 62
MAX_CHILDREN = 100_000
# In a frame's heading, where gdb asks for a summary.
_SUMMARY = Limits(elements=8, depth=3)
_WORD_MASK = (1 << 64) - 1


def limits() -> Limits:
    options = gdb.print_options()  # type: ignore[attr-defined]
    elements, depth = options["max_elements"] or UNLIMITED, options["max_depth"]
    if options["summary"]:
        return _SUMMARY._replace(elements=min(elements, _SUMMARY.elements))
    captured = bool(gdb.parameter("hs captured-values"))
    return Limits(elements, UNLIMITED if depth < 0 else depth, options["pretty_structs"], captured)


def typed_value(type_name: str, word: int) -> gdb.Value:
    symbol = gdb.lookup_static_symbol(type_name)
    if symbol is None or symbol.type is None:
        raise InspectError(f"gdb has no type {type_name}; the program has no symbols.")
    return gdb.Value((word & _WORD_MASK).to_bytes(8, "little"), symbol.type)


def decoded(value: gdb.Value) -> Value | None:
    """What a gdb value of one of the languages' types stands for."""
    if value.type.code != gdb.TYPE_CODE_TYPEDEF or value.type.name not in session.value_types():
        return None
    memory, word = session.memory(), int(value) & _WORD_MASK
    found = (
        runtime.value(memory, value.type.name or "", word) for runtime in session.loaded().runtimes
    )
    return next((each for each in found if each is not None), None)


def as_gdb_value(value: Value) -> gdb.Value:
    """A part of a value. One that has no word of its own in the process becomes its text."""
    if isinstance(value, Stored):
        return typed_value(value.type_name, value.pointer)
    return gdb.Value(show(value, limits()))


class _Printer(getattr(gdb, "ValuePrinter", object)):  # type: ignore[misc]
    def __init__(self, value: Value) -> None:
        self._value = value

    def to_string(self) -> str:
        try:
            return console.encodable(show(self._value, limits()))
        except Exception as error:
            return placeholder(explain(error)).text


class _ExpandablePrinter(_Printer):
    """For editors. In the console, gdb would print the children after the text as well."""

    def children(self) -> Iterator[tuple[str, gdb.Value | str]]:
        shown = limits()
        try:
            for name, part in islice(
                named_parts(self._value, shown), min(shown.elements, MAX_CHILDREN)
            ):
                is_stored = isinstance(part, Stored)
                yield (
                    console.encodable(name),
                    as_gdb_value(part) if is_stored else console.encodable(show(part, shown)),
                )
        except BadDataError as error:
            yield "...", placeholder(error).text


class _Lookup(gdb.printing.PrettyPrinter):
    @contained
    def __call__(self, value: gdb.Value) -> _Printer | None:
        try:
            found = decoded(value)
        except gdb.error:  # gdb says best why the word itself cannot be read.
            return None
        if found is None:
            return None
        wants_children = console.has_front_end() and not gdb.print_options()["summary"]  # type: ignore[attr-defined]
        # For a value with children, even none, gdb 13 gives editors `{...}` instead of its text.
        expandable = _ExpandablePrinter(found)
        return expandable if wants_children and any(expandable.children()) else _Printer(found)


def register() -> None:
    gdb.printing.register_pretty_printer(None, _Lookup("fun-gdb"), replace=True)

"""gdb pretty-printers for the words that a language's variables hold."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import islice
from typing import Any

import gdb
import gdb.printing

from gdb_ext.debugger.expressions.assignments import Assignments
from gdb_ext.debugger.expressions.library_names import library_of
from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.host.inferior import WORD_MASK, read_memory
from gdb_ext.debugger.host.words import contents_of, key_of
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values.source_variables import read_variable
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.languages import language_named
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import (
    Atom,
    Known,
    Limits,
    Opaque,
    Stored,
    Value,
    named_parts,
    placeholder,
)
from gdb_ext.model.variables import GONE, Reading
from gdb_ext.render.value import show
from gdb_ext.text import printable

UNLIMITED = 1 << 62
MAX_CHILDREN = 100_000
# In a frame's heading, where gdb asks for a summary.
_SUMMARY = Limits(elements=8, depth=3)
_is_for_tree = ContextVar("is_for_tree", default=False)


@contextlib.contextmanager
def expandable() -> Iterator[None]:
    """Have the printers that are made meanwhile offer children, for a DAP editor's tree."""
    token = _is_for_tree.set(True)
    try:
        yield
    finally:
        _is_for_tree.reset(token)


def _print_options() -> dict[str, Any]:
    options: dict[str, Any] = gdb.print_options()  # type: ignore[attr-defined]
    return options


def limits() -> Limits:
    """Return how much of a value to show, as gdb's `set print` options have it."""
    options = _print_options()
    elements, depth = options["max_elements"] or UNLIMITED, options["max_depth"]
    if options["summary"]:
        return _SUMMARY._replace(
            elements=min(elements, _SUMMARY.elements), is_past=settings.shows_past
        )
    depth, captured = UNLIMITED if depth < 0 else depth, settings.is_on("captured-values")
    return Limits(elements, depth, options["pretty_structs"], captured, settings.shows_past)


def typed_value(session: Session, type_name: str, word: int) -> gdb.Value:
    """Return a word of the process as a gdb value, which can tell when it is out of date."""
    has_room = type_name in session.pointer_types
    return _word_of_type(type_name, session.kept.give(word & WORD_MASK, has_room))


def _word_of_type(type_name: str, word: int) -> gdb.Value:
    symbol = gdb.lookup_static_symbol(type_name)
    if symbol is None or symbol.type is None:
        raise InspectError(f"gdb has no type {type_name}; the program has no symbols.")
    return gdb.Value(word.to_bytes(8, "little"), symbol.type)


def decoded(session: Session, value: gdb.Value, memory: Memory) -> Reading | None:
    """Decode a gdb value; None if it is not of one of the languages' types."""
    if not session.is_ours(value):
        return None
    if variable := read_variable(session, value, memory):
        return variable
    word, type_name = contents_of(value).word, str(value.type.name)
    assert word is not None
    if type_name == _handle_type(session) and (part := session.forcing.part_with(word)):
        return Reading(part)
    if type_name in session.pointer_types:
        word = session.kept.unstamped(word)
    elif type_name == _handle_type(session) and not session.kept.is_current(word):
        word = None
    if word is None:
        return Reading(Known(Opaque(GONE)))
    runtime_value = _value_of_word(session, memory, type_name, word)
    return None if runtime_value is None else Reading(runtime_value)


def _value_of_word(session: Session, memory: Memory, type_name: str, word: int) -> Value | None:
    for runtime in session.runtimes.values():
        value = runtime.value(memory, type_name, word)
        if value is not None:
            return value
    return None


def _handle_type(session: Session) -> str:
    """Return the type in which the handles of `Forcing` are given to gdb."""
    return next((language_named(name).value_type for name in session.runtimes), "")


def as_gdb_value(session: Session, value: Value) -> gdb.Value:
    """Convert a part of a value. A part that has no word in the process becomes a string."""
    if isinstance(value, Stored):
        return typed_value(session, value.type_name, value.pointer)
    return text_value(session.console.encodable(show(value, limits())))


def text_value(text: str) -> gdb.Value:
    """Return a string that `printf` can print without allocating a copy in the process."""
    gdb.set_convenience_variable("_fun_gdb_text", text)
    value = gdb.convenience_variable("_fun_gdb_text")
    assert value is not None
    return value


class _Printer(getattr(gdb, "ValuePrinter", object)):  # type: ignore[misc]
    def __init__(self, session: Session, reading: Reading) -> None:
        self._session = session
        self._value = reading.value
        self._mark = f" <{reading.doubt}>" if reading.doubt else ""

    def to_string(self) -> str:
        try:
            return self._session.console.encodable(show(self._value, limits()) + self._mark)
        except Exception as error:
            return self._failure(error)

    def _failure(self, error: Exception) -> str:
        if isinstance(error, (InspectError, gdb.error)):
            return placeholder(explain(error)).text
        self._session.errors.report(error)
        return placeholder("internal error").text


class _ExpandablePrinter(_Printer):
    """A printer with children, for editors only.

    In the console, gdb would print the children again after the text.
    """

    def children(self) -> Iterator[tuple[str, gdb.Value | str]]:
        shown, encodable = limits(), self._session.console.encodable
        try:
            for name, part in islice(self._parts(shown), min(shown.elements, MAX_CHILDREN)):
                yield encodable(name), self._child(part)
        except Exception as error:
            yield "...", self._failure(error)

    def _parts(self, shown: Limits) -> Iterator[tuple[str, Value]]:
        return named_parts(self._value, shown)

    def _child(self, part: Value) -> gdb.Value:
        return _word_of_type(_handle_type(self._session), self._session.forcing.handle_for(part))


class LazyPrinter(_ExpandablePrinter):
    """A thunk under DAP. Its one child is its value, which is worked out when that is asked for."""

    def num_children(self) -> int:
        return 1

    def _parts(self, shown: Limits) -> Iterator[tuple[str, Value]]:
        word, memory = self._value, self._session.forcing.kept()
        assert isinstance(word, Stored)
        value = _value_of_word(self._session, memory, word.type_name, word.pointer)
        if value is not None:
            yield "value", value


class PrinterLookup(gdb.printing.PrettyPrinter):
    def __init__(self, session: Session, assignments: Assignments) -> None:
        super().__init__("fun-gdb")
        self.values_shown = 0
        self._session = session
        self._assignments = assignments
        self._find = session.errors.contained(self._printer_for)

    def __call__(self, value: gdb.Value) -> _Printer | None:
        return self._find(value)

    def _memory(self) -> Memory:
        session = self._session
        if _print_options()["summary"] or not settings.is_on("force") or not gdb.selected_thread():
            return read_memory()
        return session.forcing.kept() if self._may_expand() else session.forcing.fresh()

    def _may_expand(self) -> bool:
        """Return whether an editor may ask for the parts of the value later, at the same stop."""
        if self._session.console.front_end != "mi":
            return _is_for_tree.get()
        thread = gdb.selected_thread()
        return thread is None or not thread.is_running()  # At a `dprintf`, it counts as running.

    def _named_code(self, value: gdb.Value) -> Reading | None:
        """Describe a name that `break` takes, whose address could be mistaken for its value."""
        if value.type.code != gdb.TYPE_CODE_FUNC or value.address is None:
            return None
        place = self._session.program.place(int(value.address))
        if place and place.has_debug_data and place.location:
            text = f"the code of {place.name} at {place.location}, not its value"
        elif self._session.is_break_name(value.type):
            text = "a name for `break`, not its value"
        else:
            return None
        return Reading(Known(Opaque(printable(text))))

    def _library_variable(self, value: gdb.Value) -> Reading | None:
        if _print_options()["summary"] or not (library := library_of(self._session, value)):
            return None
        text = f"no such variable here; `print -raw-values --` shows the C one of {library}"
        return Reading(Known(Opaque(printable(text))))

    def _reading(self, value: gdb.Value) -> Reading | None:
        if not self._session.is_ours(value):
            return self._named_code(value) or self._library_variable(value)
        self.values_shown += 1
        if self._assignments.was_refused_in_print:
            return Reading(Known(Opaque("not assigned")))
        return decoded(self._session, value, self._memory())

    def _printer_for(self, value: gdb.Value) -> _Printer | None:
        session = self._session
        if session.console.front_end == "mi" and _is_latest_text(value):
            # A watch would show an array's length in place of the text.
            return _Printer(session, Reading(Known(Atom(value.format_string(raw=True)))))
        try:
            reading = self._reading(value)
        except gdb.error as error:
            if not key_of(value):  # The word itself cannot be read. Leave it to gdb to say why.
                return None
            reading = Reading(Known(placeholder(explain(error))))  # gdb would show a bare word.
        if reading is None:
            return None
        if self._may_expand() and not _print_options()["summary"]:
            if session.console.front_end == "dap" and _is_lazy(reading.value):
                return LazyPrinter(session, reading)
            printer = _ExpandablePrinter(session, reading)
            # If a printer offers children, even none, gdb 13 gives editors `{...}` for its text.
            if any(printer.children()):
                return printer
        return _Printer(session, reading)


def _is_latest_text(value: gdb.Value) -> bool:
    """Return whether a value is the string that `text_value` made last.

    Its address would not tell: to give one, gdb calls `malloc` in the process.
    """
    latest = gdb.convenience_variable("_fun_gdb_text")
    if latest is None or value.type.code != gdb.TYPE_CODE_ARRAY or value.is_lazy:
        return False
    return value.format_string(raw=True) == latest.format_string(raw=True)


def _is_lazy(value: Value) -> bool:
    try:
        node = value.decode(_SUMMARY)
    except BadDataError:
        return False
    return isinstance(node, Opaque) and node.is_lazy and isinstance(value, Stored)

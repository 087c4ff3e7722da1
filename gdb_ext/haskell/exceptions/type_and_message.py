"""The type and message of an exception that is being raised.

It is often still a thunk then. What that thunk holds and refers to usually tells both.
"""

from __future__ import annotations

import re
from collections import deque

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.library.base import calls_of
from gdb_ext.haskell.library.sequences import string_of
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, THUNKS
from gdb_ext.haskell.values import literals, references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.exceptions import Raised
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show

UNKNOWN_EXCEPTION = "an exception whose type cannot be told yet"
LOOP_TYPE = "NonTermination"  # Of <<loop>>.

_WRAPPERS = (".SomeException", ".SomeAsyncException")
_CONTEXT = ("GHC.Exception.Backtrace", "GHC.Exception.Context", "GHC.Types.[]")
_INSTANCE = re.compile(r"(?:^|\.\()Exception \(?([\w']+)")
# Library functions that make an exception of one type.
_MAKERS = {
    "errorCall": "ErrorCall",
    "errorWithoutStackTrace": "ErrorCall",
    "patError": "PatternMatchFail",
    "recSelError": "RecSelError",
    "recConError": "RecConError",
    "noMethodBindingError": "NoMethodError",
    "assertError": "AssertionFailed",
    "mkUserError": "IOException",
    "divZeroException": "ArithException",
    "overflowException": "ArithException",
    "ratioZeroDenomException": "ArithException",
}
# The exception types that hold nothing but their message.
_ONLY_TEXT = {made for made in _MAKERS.values() if made not in ("IOException", "ArithException")}
_MAX_DEPTH, _MAX_VISITED = 6, 60
_LIMITS = Limits(elements=400, depth=6)


class _Evidence:
    """What can be reached from an unevaluated exception, nearest first."""

    def __init__(self, inspector: Inspector, root: Closure) -> None:
        self.type = ""
        self.payload: Closure | None = None
        self.strings: list[str] = []  # The complete strings that it holds.
        self.fragments: list[str] = []  # Literals in code that has yet to run.
        self.made_by = 0
        self.calls: tuple[str, ...] = ()
        self._pending: deque[tuple[Closure | int, int]] = deque([(root, 0)])
        self._inspector, self._root = inspector, root
        seen: set[int] = set()
        while self._pending and len(seen) < _MAX_VISITED:
            item, depth = self._pending.popleft()
            try:
                key = item if isinstance(item, int) else item.address
                if key not in seen and depth <= _MAX_DEPTH:
                    seen.add(key)
                    if isinstance(item, int):
                        self._read_code(item, depth)
                    else:
                        self._visit(item, depth)
            except BadDataError:
                continue

    def _visit(self, closure: Closure, depth: int) -> None:
        if dictionary := self._inspector.dictionary_name(closure):
            self._note_name(dictionary)
        elif closure.constructor.endswith("CallStack"):
            self.calls = self.calls or tuple(calls_of(closure))
        elif references.has_code(closure):
            place = self._inspector.program.place(closure.table.address)
            if place and place.location and not self.made_by:
                self.made_by = closure.table.address
            if text := self._inspector.string_literal(closure):
                (self.strings if depth <= 1 else self.fragments).append(text)
                return
            self._pending += [(each, depth + 1) for each in references.held_by(closure)]
            texts = (references.text_around(self._inspector, word) for word in closure.raw)
            (self.strings if closure is self._root else self.fragments).extend(filter(None, texts))
            self._read_code(closure.table.address, depth)
        elif closure.constructor == "GHC.Types.:":
            if text := string_of(closure):
                (self.strings if depth <= 1 else self.fragments).append(text)
            # The string is only partly evaluated. The literals that it comes from give the rest.
            else:
                self._pending.append((closure.field(1), depth))
        elif (
            closure.table.type in CONSTRUCTORS
            and depth <= 1
            and not closure.constructor.startswith(_CONTEXT)
        ):
            self.payload = self.payload or closure

    def _read_code(self, entry: int, depth: int) -> None:
        place = self._inspector.program.place(entry)
        if place is not None and place.symbol and not place.location:
            self._note_name(place.name)
        found = references.in_code(self._inspector, entry)
        self.fragments += filter(None, found.texts)
        for closure in found.closures:
            function = _is_function(closure) and self._inspector.program.place(
                closure.table.address
            )
            if function:
                self._note_name(function.name)
            else:
                self._pending.append((closure, depth + 1))
        for target, address in zip(found.code, found.entries, strict=True):
            self._note_name(target.name)
            table = self._inspector.heap.tables.table(self._inspector.heap.memory, address)
            # Follow the thunks that this code would allocate, but not the functions that it calls.
            if table and table.type in THUNKS and not target.name.startswith("stg_"):
                self._pending.append((address, depth + 1))

    def _note_name(self, name: str) -> None:
        if instance := _INSTANCE.search(name):
            self.type = self.type or instance[1]
        elif name.startswith(("GHC.", "Control.Exception")):
            bare = name.rpartition(".")[2]
            made = (made for maker, made in _MAKERS.items() if bare.startswith(maker))
            self.type = self.type or next(made, "")


def _is_function(closure: Closure) -> bool:
    return closure.table.type in FUNCTIONS and not closure.inspector.dictionary_name(closure)


def describe(inspector: Inspector, exception: Closure) -> Raised:
    types: list[str] = []
    value = exception
    try:
        while value.constructor.endswith(_WRAPPERS) and len(types) < _MAX_DEPTH:
            types.append(_type_of(inspector, value.field(0)))
            value = value.field(-1)
        evidence = _Evidence(inspector, value)
        if not types:
            types = [evidence.type or UNKNOWN_EXCEPTION]
        if (
            not value.constructor
            and evidence.payload
            and not evidence.strings
            and not evidence.calls
        ):
            value = evidence.payload
        if value.constructor.endswith(_WRAPPERS):
            return describe(inspector, value)
        return Raised(
            tuple(types),
            _message(inspector, value, types[-1], evidence),
            evidence.calls,
            evidence.made_by,
        )
    except BadDataError as error:
        return Raised(tuple(types) or (UNKNOWN_EXCEPTION,), f"<unreadable: {error}>", ())


def _type_of(inspector: Inspector, dictionary: Closure) -> str:
    instance = _INSTANCE.search(inspector.dictionary_name(dictionary))
    return instance[1] if instance else _Evidence(inspector, dictionary).type or UNKNOWN_EXCEPTION


def _quoted(text: str) -> str:
    return literals.string(map(ord, text[: _LIMITS.elements]), len(text) > _LIMITS.elements).text


def _message(inspector: Inspector, value: Closure, type_name: str, evidence: _Evidence) -> str:
    if value.constructor.startswith("GHC.Exception.ErrorCall"):
        value = value.field(0)
        evidence = _Evidence(inspector, value)
    elif value.constructor == "GHC.IO.Exception.IOError":
        kind, parts = value.field(1), value.fields[2:]
        details = (
            string_of(part.field(0) if part.constructor.endswith(".Just") else part)
            for part in parts
        )
        return " ".join([show(kind, _LIMITS), *(_quoted(text) for text in details if text)])
    elif value.constructor and (value.constructor != "GHC.Types.:" or type_name not in _ONLY_TEXT):
        return show(value, _LIMITS)
    texts = [*evidence.strings, *evidence.fragments]
    if type_name == "PatternMatchFail" and (failed := [text for text in texts if "|" in text]):
        return _quoted(failed[0].replace("|", ": no match in ", 1))
    if evidence.strings and type_name in _ONLY_TEXT:
        return _quoted(evidence.strings[0])
    if texts:
        return "not evaluated yet; it is made from " + ", ".join(map(_quoted, dict.fromkeys(texts)))
    return f"not evaluated yet: {show(value, _LIMITS._replace(captured=True, depth=2))}"

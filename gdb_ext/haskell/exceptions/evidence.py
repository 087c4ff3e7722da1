"""What an unevaluated exception is made of: dictionaries, constructors, text and code."""

from __future__ import annotations

import re
from collections import deque

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.library.base import calls_of
from gdb_ext.haskell.library.sequences import string_of
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, THUNKS
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.index.schema import Origin

INSTANCE = re.compile(r"(?:^|\.\()Exception \(?([\w']+)")
# Library functions that make an exception of one type.
MAKERS = {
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
_CONTEXT = ("GHC.Exception.Backtrace", "GHC.Exception.Context", "GHC.Types.[]")
_MAX_DEPTH, _MAX_VISITED = 6, 60
_APPLICATION = "stg_ap_2_upd_info"
_MAX_CODE = 4096


class Evidence:
    """What can be reached from a closure, nearest first."""

    def __init__(self, inspector: Inspector, root: Closure) -> None:
        self.types: dict[str, int] = {}  # Each exception type that is named, and how far away.
        self.values: list[Closure] = []  # The constructors that the root itself refers to.
        self.strings: list[str] = []  # The complete strings that the root holds.
        self.fragments: list[str] = []  # Literals in code that has yet to run.
        self.made_by = 0  # The nearest code that has a source position.
        self.calls: tuple[str, ...] = ()  # The nearest CallStack.
        self.converts = False  # Whether the root's own code calls `toException`, or the like.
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

    @property
    def is_library_code(self) -> bool:
        """Whether the root is code of base, such as the thunk that `throwIO` or `error` makes."""
        place = self._inspector.program.place(self._root.table.address)
        return place is not None and place.origin == Origin.LIBRARY

    @property
    def is_conversion(self) -> bool:
        """Whether the root is base's thunk for `toException e`: a dictionary, and `e`."""
        dictionaries = [self._inspector.dictionary_name(field) for field in self._root.fields]
        has_instance = any(map(INSTANCE.search, dictionaries))
        return self.is_library_code and len(dictionaries) == 2 and has_instance

    @property
    def certain_type(self) -> str:
        """The type of exception that the root must give; empty if it has any choice."""
        place = self._inspector.program.place(self._root.table.address)
        nearest = [name for name, depth in self.types.items() if depth <= 1]
        # At -O0 before GHC 9.2, `throw e` is a thunk that applies `toException dictionary` to `e`.
        if place and place.symbol == _APPLICATION and len(self.types) == 1:
            function = self._root.field(0)
            held = self._inspector.program.place(function.table.address)
            if held and not held.location and held.symbol != _APPLICATION:
                return Evidence(self._inspector, function).certain_type
        if place is None or len(nearest) != 1:
            return ""
        if self.is_library_code and (self.converts or self.is_conversion):
            return nearest[0]
        scanner = backend_for(place.image.arch).scanner
        if not self.converts or scanner is None:
            return ""
        heap, entry = self._inspector.heap, self._root.table.address
        codes = [piece.code for piece in self._inspector.cache.probes.pieces(heap, entry)]
        codes = codes or [heap.memory.read(entry, min(place.end - entry, _MAX_CODE))]
        return nearest[0] if all(map(scanner.is_straight, codes)) else ""

    def _visit(self, closure: Closure, depth: int) -> None:
        if dictionary := self._inspector.dictionary_name(closure):
            self._note_name(dictionary, depth)
        elif closure.constructor.endswith("CallStack"):
            self.calls = self.calls or tuple(calls_of(closure))
        elif references.has_code(closure):
            place = self._inspector.program.place(closure.table.address)
            if place and place.location and not self.made_by:
                self.made_by = closure.table.address
            if text := self._inspector.string_literal(closure):
                (self.strings if depth <= 1 else self.fragments).append(text)
                return
            self._pending += [(held, depth + 1) for held in references.held_by(closure)]
            texts = (references.text_around(self._inspector, word) for word in closure.raw)
            (self.strings if closure is self._root else self.fragments).extend(filter(None, texts))
            self._read_code(closure.table.address, depth)
        elif closure.constructor == "GHC.Types.:":
            if text := string_of(closure):
                (self.strings if depth <= 1 else self.fragments).append(text)
            # The string is only partly evaluated. The literals that it comes from give the rest.
            else:
                self._pending.append((closure.field(1), depth))
        elif closure.table.type in CONSTRUCTORS and not closure.constructor.startswith(_CONTEXT):
            if depth <= 1:
                self.values.append(closure)
            if closure.constructor.endswith(".SomeException"):
                self._pending.append((closure.field(0), depth + 1))

    def _read_code(self, entry: int, depth: int) -> None:
        place = self._inspector.program.place(entry)
        if place is not None and place.symbol and not place.location:
            self._note_code(place.name, depth)
        referred = references.in_code(self._inspector, entry)
        self.fragments += filter(None, referred.texts)
        for closure in referred.closures:
            function = self._inspector.program.place(closure.table.address)
            if function and _is_function(closure):
                self._note_code(function.name, depth)
            else:
                self._pending.append((closure, depth + 1))
        for target, address in zip(referred.code, referred.entries, strict=True):
            self._note_code(target.name, depth)
            table = self._inspector.heap.tables.table(self._inspector.heap.memory, address)
            # Follow the thunks that this code would allocate, but not the functions that it calls.
            if table and table.type in THUNKS and not target.name.startswith("stg_"):
                self._pending.append((address, depth + 1))

    def _note_code(self, name: str, depth: int) -> None:
        """Note a function or a constructor that code at some depth refers to."""
        names_a_type = self._note_name(name, depth + 1)
        if not depth and (names_a_type or re.search(r"\.(toException|SomeException)", name)):
            self.converts = True

    def _note_name(self, name: str, depth: int) -> bool:
        """Note the exception type that a name stands for. Return whether there is one."""
        made = ""
        if instance := INSTANCE.search(name):
            made = instance[1]
        elif name.startswith(("GHC.", "Control.Exception")):
            bare = name.rpartition(".")[2]
            made = next((MAKERS[maker] for maker in MAKERS if bare.startswith(maker)), "")
        # The instance for SomeException passes on an exception of any type.
        if made and made != "SomeException":
            self.types[made] = min(depth, self.types.get(made, depth))
        return bool(made)


def _is_function(closure: Closure) -> bool:
    return closure.table.type in FUNCTIONS and not closure.inspector.dictionary_name(closure)

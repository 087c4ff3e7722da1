"""Turns the values of traced calls into text, fast enough for tens of thousands a second."""

from __future__ import annotations

from functools import cache, partial

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.history.sites import (
    SiteFacts,
    exception_at,
    final_type,
    is_pointer,
    pointers_of,
    result_at,
    takes_more,
    value_at,
)
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, TAG_MASK, THUNKS, WORD
from gdb_ext.haskell.values.closure import INDIRECTIONS
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.values import Limits, placeholder
from gdb_ext.render.value import show
from gdb_ext.text import printable

_SIGN = 1 << 63
_WHOLE_NUMBERS = {("Int",): "I#", ("Integer",): "IS"}


class TraceValues:
    """Serves one stop of the process."""

    def __init__(self, inspector: Inspector, limits: Limits) -> None:
        self._inspector = inspector
        self._limits = limits
        self._word = inspector.heap.memory.word
        self._takes_more = cache(partial(takes_more, inspector))
        self._texts: dict[object, str] = {}
        self._kinds: dict[tuple[int, Type], str] = {}  # By info table.
        self._call_offsets: dict[int, int] = {}  # By the info table of a node.
        self._result_types: dict[tuple[SiteFacts, int], Type | None] = {}

    def call_number(self, node: int) -> int:
        info = self._word(node)
        if info not in self._call_offsets:
            table = self._inspector.heap.closure(node)[1]
            self._call_offsets[info] = WORD * (table.pointers + table.raw_words)
        return self._word(node + self._call_offsets[info])

    def call(self, function: SiteFacts, node: int, depth: int) -> str:
        """Return a call as `bt` has it, given a node within it and how many enclose that."""
        parameters = function.parameters
        if not parameters:
            return printable(function.name)
        pointers = pointers_of(self._inspector, parameters, node, depth)
        arguments = [
            f"{name}={self._text(pointer, of)}"
            for (name, of, _), pointer in zip(parameters, pointers, strict=True)
        ]
        if self._takes_more(function):
            arguments.append("...")
        return printable(f"{function.name} ({', '.join(arguments)})")

    def result(self, function: SiteFacts, site_word: int, word: int) -> str:
        inspector, key = self._inspector, (function, site_word)
        if key not in self._result_types:
            of = final_type(inspector, function.result_type, site_word)
            self._result_types[key] = of if is_pointer(inspector, site_word) else None
        known = self._result_types[key]
        if known is None:
            return show(result_at(inspector, function.result_type, site_word, word), self._limits)
        return self._text(word, known)

    def exception(self, pointer: int) -> str:
        return show(exception_at(self._inspector, pointer), self._limits)

    def has_final_result(self, site_word: int, word: int) -> bool:
        """Return whether a mark's exit has a value of the type that `result` is given."""
        if not is_pointer(self._inspector, site_word):
            return False
        if site_word & marks.STAGE_MASK != marks.APPLIED:
            return True
        return self._inspector.closure(word).table.type in CONSTRUCTORS

    def _text(self, pointer: int, of: Type) -> str:
        try:
            address = pointer & ~TAG_MASK
            info = self._word(address)
            kind = self._kinds.get((info, of)) or self._kind(address, info, of)
            if kind == "indirection" and (target := self._word(address + WORD)) & TAG_MASK:
                return self._text(target, of)
            if kind == "whole":
                return str((self._word(address + WORD) ^ _SIGN) - _SIGN)
            if kind == "box":
                key: object = info, self._word(address + WORD), of
            else:
                key = (info, of) if kind == "thunk" else (address, of, None)
        except BadDataError as error:
            return placeholder(error).text
        if key not in self._texts:
            self._texts[key] = show(value_at(self._inspector, pointer, of), self._limits)
        return self._texts[key]

    def _kind(self, address: int, info: int, of: Type) -> str:
        """Say what the text of an object with some table depends on."""
        inspector, kind = self._inspector, "object"
        table = inspector.heap.closure(address)[1]
        if table.type in INDIRECTIONS:
            kind = "indirection"
        elif table.type in CONSTRUCTORS and (table.pointers, table.raw_words) == (0, 1):
            name = inspector.constructor(table).name
            if name == _WHOLE_NUMBERS.get(of):
                kind = "whole"
            elif name.endswith("#"):
                kind = "box"
        elif table.type in THUNKS and not self._limits.captured:
            place = inspector.program.place(info)
            kind = "thunk" if place and not place.symbol.startswith("stg_") else kind
        self._kinds[info, of] = kind
        return kind

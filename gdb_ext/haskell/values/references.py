"""What a closure that has not run yet is made of: the objects, code and text that it refers to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.rts.layout import FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector, literal_text
from gdb_ext.model.image import Place

_MAX_CODE, _MAX_UNNAMED_CODE = 4096, 320
_TEXT_AT_END = re.compile(rb"(?<=\0)[^\0]*\Z")
_MAX_TEXT = 1000
_MAX_HELD = 32


class References(NamedTuple):
    code: list[Place]  # The code that a procedure jumps to, or allocates closures for.
    entries: list[int]  # The address of each item of `code`.
    closures: list[Closure]  # The static closures that the procedure names.
    texts: list[str]  # String literals.


def in_code(inspector: Inspector, start: int) -> References:
    """Return the references in a procedure, from `start` on."""
    references = References([], [], [], [])
    program, heap = inspector.program, inspector.heap
    place, scanner = program.place(start), backend_for(program.arch).scanner
    if place is None or scanner is None:
        return references
    if pieces := inspector.cache.probes.pieces(heap, start):
        mentions = [mention for piece in pieces for mention in piece.mentions]
    else:
        size = min(place.end - start, _MAX_CODE if place.symbol else _MAX_UNNAMED_CODE)
        code = heap.memory.read(start, size)
        if not place.symbol:  # Without a symbol, nothing says where the procedure ends.
            code = scanner.up_to_collector_entry(code)
        mentions = list(scanner.addresses_in(code, start, heap.memory.word))
    for address, is_jump in mentions:
        if target := program.place(address):
            is_entry = address == target.entry
            if is_entry or (not target.symbol and heap.tables.table(heap.memory, address)):
                references.code.append(target)
                references.entries.append(address)
        elif not is_jump:
            _add_data(inspector, address, references)
    return references


def _add_data(inspector: Inspector, address: int, references: References) -> None:
    if (text := text_at(inspector, address)) is not None:
        references.texts.append(text)
    elif inspector.program.mapping_at(address):
        try:
            inspector.heap.closure(address)
        except BadDataError:
            return
        references.closures.append(inspector.closure(address))


def text_at(inspector: Inspector, address: int) -> str | None:
    """Return the string literal at an address, if that is among a file's constants."""
    if not inspector.is_constant(address):
        return None
    return literal_text(inspector.heap.memory.c_string(address, _MAX_TEXT))


def text_around(inspector: Inspector, address: int) -> str | None:
    """Return the whole literal that an address lies in.

    A literal that is being unpacked is pointed at in its middle.
    """
    if text_at(inspector, address) is None:
        return None
    before = inspector.heap.memory.read(address - _MAX_TEXT, _MAX_TEXT)
    start = _TEXT_AT_END.search(before)
    return text_at(inspector, address - (len(start[0]) if start else 0))


def has_code(closure: Closure) -> bool:
    return closure.table.type in FUNCTIONS or closure.table.type in THUNKS


def held_by(closure: Closure) -> Iterator[Closure]:
    """Yield the objects that a closure, constructor or partial application points to."""
    held = closure.fields[:_MAX_HELD]
    if closure.table.type == ClosureType.PAP:
        count = min(closure.heap.slot(closure.address, 0) >> 32, _MAX_HELD) + 1
        words = closure.heap.memory.words(closure.address + closure.heap.header + WORD, count)
        held = [closure.at(word) for word in words if not closure.inspector.is_node(word)]
    for field in held:
        try:
            if field.address:
                yield field
        except BadDataError:
            continue

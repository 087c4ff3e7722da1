"""Says by which field or variable one object holds another."""

from __future__ import annotations

import contextlib

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.recorded_modules import ModulePlaces
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import TAG_MASK, ClosureType
from gdb_ext.haskell.values import typed
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.image import Place
from gdb_ext.model.values import Limits, Record


def points_to(inspector: Inspector, word: int, target: int) -> bool:
    try:
        return word & ~TAG_MASK == target or inspector.heap.closure(word)[0] == target
    except BadDataError:
        return False


def field_holding(record: Closure, target: int) -> str:
    """Return the label of the field that points to an address; empty if that is not known."""
    with contextlib.suppress(BadDataError):
        node = record.decode(Limits(elements=1))
        for label, value in (
            node.fields if isinstance(node, Record) and "<" not in node.head else ()
        ):
            part = typed.untyped(value)
            if isinstance(part, Closure) and isinstance(record.inspector, Inspector):
                if points_to(record.inspector, part.pointer, target):
                    return label
    return ""


def _recorded(inspector: Inspector, code: int) -> tuple[Place, ModulePlaces] | None:
    place = inspector.program.place(code)
    modules = inspector.cache.recorded.get(place.image) if place else None
    places = modules.places(place.index.groups[place.routine]) if place and modules else None
    return (place, places) if place and places else None


def variable_in_frame(inspector: Inspector, frame: int, slot: int) -> str:
    """Return the name of a waiting frame's slot, if `fun-ghc` has recorded it."""
    code = inspector.heap.memory.word(frame)
    if found := _recorded(inspector, code):
        place, places = found
        sp = backend_for(place.image.arch).registers.sp
        row = places.row_at(code - place.bias - 1, place.entry - place.bias)
        for each in row.locations if row else ():
            if (each.register, each.offset, each.loads) == (sp, slot - frame, ()):
                return places.variables[each.variable].name
    return ""


def variable_in_closure(inspector: Inspector, closure: int, target: int) -> str:
    code = inspector.heap.memory.word(closure)
    if found := _recorded(inspector, code):
        place, places = found
        captures = places.captures.get(code - place.bias)
        for each in captures.locations if captures else ():
            if points_to(
                inspector, inspector.heap.memory.word(closure + (each.offset or 0)), target
            ):
                return places.variables[each.variable].name
    return ""


def top_level_name(inspector: Inspector, closure: int) -> str:
    """Return the name of a static closure, by its symbol or else by its code."""
    program, heap = inspector.program, inspector.heap
    if (mapping := program.mapping_at(closure)) is None:
        return ""
    _, table = heap.closure(closure)
    is_entered = table.type == ClosureType.IND_STATIC
    place = program.place(
        heap.field(closure, layout.STATIC_SAVED_INFO) if is_entered else table.address
    )
    if place and place.location:
        return f"{place.name} at {place.location}"
    for symbol in map(
        demangle.parse_symbol, mapping.image.symbols.symbols_at(closure - mapping.bias)
    ):
        if symbol:
            return demangle.qualified(symbol.module, demangle.binding_name(symbol.name))
    return place.name if place else ""

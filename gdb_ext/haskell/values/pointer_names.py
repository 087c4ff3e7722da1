"""Names a pointer: by the record field, the variable or the top-level binding that it is in."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import probed_module
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.recorded_modules import ModulePlaces
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import TAG_MASK, ClosureType
from gdb_ext.haskell.values import typed
from gdb_ext.haskell.values.closure import Closure, ClosureDecoder
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.probes import NodeVariable
from gdb_ext.model.image import Place
from gdb_ext.model.values import Limits, Record

_MAX_WRAPPERS = 32


def points_to(inspector: ClosureDecoder, word: int, target: int) -> bool:
    """Return whether a pointer leads to an address, even if its object is moved or wrapped."""
    with contextlib.suppress(BadDataError):
        for _ in range(_MAX_WRAPPERS):
            if word & ~TAG_MASK == target:
                return True
            address, table = inspector.heap.closure(word)
            if not inspector.is_wrapper(table):
                return address == target
            word = inspector.heap.slot(address, 0)
    return False


def name_among(inspector: Inspector, variables: Iterable[NodeVariable], target: int) -> str:
    """Return the first of a debug build's variables whose value is at an address, if any."""
    with contextlib.suppress(BadDataError):
        # A node is brought up to date only by a collection, so it may hold an indirection.
        value = inspector.closure(target).address
        for name, pointer, _ in variables:
            if inspector.closure(pointer).address == value:
                return name
    return ""


def field_pointing_to(record: Closure, target: int) -> str:
    """Return the label of the field that points to an address; empty if that is not known."""
    with contextlib.suppress(BadDataError):
        node = record.decode(Limits(elements=1))
        if not isinstance(node, Record) or "<" in node.head:  # A `<` marks inferred labels.
            return ""
        for label, value in node.fields:
            part = typed.untyped(value)
            if isinstance(part, Closure) and points_to(record.inspector, part.pointer, target):
                return label
    return ""


def _recorded(inspector: Inspector, place: Place) -> ModulePlaces | None:
    """Return what `fun-ghc` recorded of the variables in the module of some code."""
    modules = inspector.cache.recorded.get(place.image)
    return modules.places(place.part.groups[place.routine]) if modules else None


def variable_in_frame(inspector: Inspector, frame: int, slot: int) -> str:
    """Return the name of a waiting frame's slot, if `fun-ghc` has recorded it."""
    code = inspector.heap.memory.word(frame)
    place = inspector.program.place(code)
    recorded = _recorded(inspector, place) if place and not probed_module(place) else None
    if not place or not recorded:
        return ""
    sp = backend_for(place.image.arch).registers.sp
    row = recorded.row_at(code - place.bias - 1, place.entry - place.bias)
    for location in row.locations if row else ():
        if (location.register, location.offset, location.loads) == (sp, slot - frame, ()):
            return recorded.variables[location.variable].name
    return ""


def variable_in_closure(inspector: Inspector, closure: int, target: int) -> str:
    """Return the name of a captured variable that points to `target`, if `fun-ghc` recorded it."""
    heap = inspector.heap
    code = heap.memory.word(closure)
    place = inspector.program.place(code)
    if place and probed_module(place):
        variables = inspector.cache.probes.variables_of_closure(heap, closure)
        return name_among(inspector, variables, target)
    recorded = _recorded(inspector, place) if place else None
    if not place or not recorded:
        return ""
    captures = recorded.captures.get(code - place.bias)
    for location in captures.locations if captures else ():
        if points_to(inspector, heap.memory.word(closure + (location.offset or 0)), target):
            return recorded.variables[location.variable].name
    return ""


def top_level_name(inspector: Inspector, closure: int) -> str:
    """Return the name of a static closure, by its code or else by its symbol."""
    program, heap = inspector.program, inspector.heap
    if (mapping := program.mapping_at(closure)) is None:
        return ""
    _, table = heap.closure(closure)
    is_entered = table.type == ClosureType.IND_STATIC
    code = heap.field(closure, layout.STATIC_SAVED_INFO) if is_entered else table.address
    place = program.place(code)
    if place and place.location:
        return f"{place.name} at {place.location}"
    for name in mapping.image.symbols.symbols_at(closure - mapping.bias):
        if symbol := demangle.parse_symbol(name):
            return demangle.qualified(symbol.module, demangle.binding_name(symbol.name))
    return place.name if place else ""

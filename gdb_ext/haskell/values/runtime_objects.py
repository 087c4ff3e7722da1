"""Decodes the heap objects that are not constructors: functions, thunks and primitive objects."""

from __future__ import annotations

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.info_tables import function_arguments
from gdb_ext.haskell.rts.layout import FRAMES, FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.haskell.values import literals
from gdb_ext.haskell.values.closure import (
    ARRAYS,
    MAX_FIELDS,
    MVARS,
    SMALL_ARRAYS,
    VARIABLES,
    Closure,
    Raw,
)
from gdb_ext.model.values import APPLICATION, Atom, Items, Known, Limits, Node, Opaque

_DESCRIPTIONS = {
    ClosureType.IND_STATIC: "top-level value that the collector may have freed",
    ClosureType.AP_STACK: "thunk, interrupted while it ran",
    ClosureType.WHITEHOLE: "object that the runtime has locked",
    ClosureType.WEAK: "weak pointer",
    ClosureType.BCO: "interpreted code",
    ClosureType.CONTINUATION: "continuation",
    ClosureType.COMPACT_NFDATA: "compact region",
    ClosureType.STACK: "stack",
}


def decode(closure: Closure, limits: Limits) -> Node:
    kind = closure.table.type
    if kind in FUNCTIONS:
        return Opaque(f"function{_code_text(closure)}", closure.captured())
    if kind in THUNKS:
        return _thunk(closure, limits)
    if kind in (ClosureType.PAP, ClosureType.AP):
        return _application(closure)
    if kind == ClosureType.THUNK_SELECTOR:
        return Opaque("thunk selecting a field", closure.fields)
    if kind == ClosureType.BLACKHOLE:
        owner = closure.owner()
        by = f" by thread {thread_id(closure.heap, owner)}" if owner else ""
        return Opaque(f"thunk being evaluated{by}")
    return _primitive(closure, limits)


def _code_text(closure: Closure) -> str:
    """Return the name and place of a closure's code, after a space; empty if they are unknown."""
    return closure.inspector.code_text(closure.table.address)


def _thunk(thunk: Closure, limits: Limits) -> Node:
    if (text := thunk.inspector.string_literal(thunk)) is not None:
        shown = literals.string(map(ord, text[: limits.elements]), len(text) > limits.elements)
        return Opaque(f"thunk {shown.text}")
    place = thunk.inspector.program.place(thunk.table.address)
    # The runtime's stg_ap thunks apply their first field to the others.
    if place and place.symbol.startswith("stg_ap_") and thunk.fields:
        function = thunk.fields[0]
        name = _code_text(function) if function.table.type in FUNCTIONS else ""
        return Opaque(f"thunk applying{name}" if name else "thunk", thunk.captured())
    return Opaque(f"thunk{_code_text(thunk)}", thunk.captured())


def _application(closure: Closure) -> Node:
    """Decode StgPAP or StgAP of rts/storage/Closures.h: two counts, a function and arguments."""
    heap, is_partial = closure.heap, closure.table.type == ClosureType.PAP
    first = 0 if is_partial else 1
    count = min(heap.slot(closure.address, first) >> 32, MAX_FIELDS)
    function = closure.at(heap.slot(closure.address, first + 1))
    if function.table.type not in FUNCTIONS:
        return Opaque("partial application" if is_partial else "thunk")
    non_pointers = function_arguments(heap.memory.unsigned, function.table.address, heap.header)[
        0
    ].raw
    words = heap.memory.words(closure.address + heap.header + WORD * (first + 2), count)
    arguments = [
        Raw(word) if non_pointers >> slot & 1 else closure.at(word)
        for slot, word in enumerate(words)
        if non_pointers >> slot & 1 or not closure.inspector.is_node(word)
    ]
    if is_partial and not arguments:  # A probe has passed its node to a lambda.
        return Opaque(f"function{_code_text(function)}", function.captured())
    what, name = "partial application of" if is_partial else "thunk applying", _code_text(function)
    is_named = name and not name.startswith(" in ")
    return Opaque(what + (name if is_named else f" a function{name}"), arguments)


def _primitive(closure: Closure, limits: Limits) -> Node:
    kind = closure.table.type
    if kind in MVARS or kind in VARIABLES:
        if contents := closure.contents():
            return Opaque(VARIABLES.get(kind, "MVar"), [contents], always_shows_parts=True)
        return Opaque("MVar, empty")
    if kind in ARRAYS or kind in SMALL_ARRAYS:
        return Items("<array [", "]>", closure.elements)
    if kind == ClosureType.ARR_WORDS:
        extent = closure.byte_range()
        data = closure.heap.memory.read(extent.start, min(len(extent), limits.elements))
        shown = Known(Atom(data.hex() + ("..." if len(data) < len(extent) else "")))
        return Opaque(f"{len(extent)} bytes", [shown] if data else [], always_shows_parts=True)
    if kind == ClosureType.TSO:
        return Atom(f"ThreadId {thread_id(closure.heap, closure.address)}", APPLICATION)
    if kind in FRAMES:
        raise BadDataError(f"{closure.address:#x} is a stack frame, and not a value")
    return Opaque(_DESCRIPTIONS.get(kind, f"runtime object {kind.name}"))

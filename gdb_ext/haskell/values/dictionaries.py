"""Names class dictionaries after the instance that they stand for."""

from __future__ import annotations

import re

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, TAG_MASK, THUNKS
from gdb_ext.haskell.values.closure import Closure

_INSTANCE_LABEL = re.compile(r"\.\(([^\W\d_].*?)\)(?:\.|$)")


def dictionary_name(closure: Closure) -> str:
    """Such as `Num Int`; just the class if no more can be told; empty if it is no dictionary."""
    kind = closure.table.type
    if kind in CONSTRUCTORS:
        name = closure.inspector.constructor(closure.table).name
        if not name.startswith("C:"):
            return ""
        return _from_symbol(closure, name[2:]) or _from_methods(closure, name[2:]) or name[2:]
    # One that is not evaluated yet, or whose class has a single method, is known by its symbol.
    return _from_symbol(closure, "") if kind in THUNKS or kind in FUNCTIONS else ""


def _from_symbol(closure: Closure, class_name: str) -> str:
    address = closure.pointer & ~TAG_MASK
    if not closure.inspector.program.mapping_at(address):
        address = closure.address  # An evaluated thunk that leads to it.
    known, mapping = (
        closure.inspector.knowledge.dictionaries,
        closure.inspector.program.mapping_at(address),
    )
    if mapping is None:
        return ""
    if address not in known:
        known[address] = ""
        for symbol in map(
            demangle.parse_symbol, mapping.image.symbols.symbols_at(address - mapping.bias)
        ):
            joined = symbol.name[2:] if symbol and symbol.name.startswith("$f") else ""
            is_piece = "_" in joined or (not class_name and joined[-1:].isdigit())
            if joined and not is_piece:
                is_own = class_name and joined.startswith(class_name)
                head = demangle.instance_head(
                    joined, {class_name} if is_own else demangle.STANDARD_CLASSES
                )
                known[address] = head if is_own or not class_name else ""
    return known[address]


def _from_methods(closure: Closure, class_name: str) -> str:
    """A dictionary built at run time holds methods that are named after its instance."""
    heads = set()
    for method in closure.fields:
        try:
            place = closure.inspector.program.place(method.table.address)
        except BadDataError:
            continue
        label = _INSTANCE_LABEL.search(place.name) if place else None
        if label and label[1].startswith(class_name + " "):
            heads.add(label[1])
    return heads.pop() if len(heads) == 1 else ""

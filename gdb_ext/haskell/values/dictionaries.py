"""Names class dictionaries after the instance that they stand for."""

from __future__ import annotations

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, TAG_MASK, THUNKS
from gdb_ext.haskell.values.closure import Closure


def dictionary_name(closure: Closure, known: dict[int, str]) -> str:
    """Return a name such as `Num Int`, or just the class; empty if this is no dictionary.

    `known` remembers the names of static closures.
    """
    kind = closure.table.type
    if kind in CONSTRUCTORS:
        name = closure.inspector.constructor(closure.table).name
        if not name.startswith("C:"):
            return ""
        class_name = name.removeprefix("C:")
        return (
            _from_symbol(closure, class_name, known)
            or _from_methods(closure, class_name)
            or class_name
        )
    # An unevaluated dictionary, or that of a class with one method, is known only by its symbol.
    return _from_symbol(closure, "", known) if kind in THUNKS or kind in FUNCTIONS else ""


def _from_symbol(closure: Closure, class_name: str, known: dict[int, str]) -> str:
    """Name a static dictionary after its symbol. `class_name` is empty if it is not known."""
    address = closure.pointer & ~TAG_MASK
    if not closure.inspector.program.mapping_at(address):
        address = closure.address  # This is an evaluated thunk that leads to the dictionary.
    mapping = closure.inspector.program.mapping_at(address)
    if mapping is None:
        return ""
    if address not in known:
        known[address] = ""
        symbols = mapping.image.symbols.symbols_at(address - mapping.bias)
        for symbol in filter(None, map(demangle.parse_symbol, symbols)):
            joined = symbol.name[2:] if symbol.name.startswith("$f") else ""  # Such as `NumInt`.
            is_piece = joined.startswith("ld:")  # `$fld:` starts a record's selector.
            is_piece = is_piece or "_" in joined or (not class_name and joined[-1:].isdigit())
            if not joined or is_piece:
                continue
            if not class_name:
                known[address] = demangle.instance_head(joined)
            elif joined.startswith(class_name):
                known[address] = demangle.instance_head(joined, {class_name})
            else:
                known[address] = ""
    return known[address]


def _from_methods(closure: Closure, class_name: str) -> str:
    """Name a dictionary that was built at run time, from its methods, which name their instance."""
    heads = set()
    for method in closure.fields:
        try:
            place = closure.inspector.program.place(method.table.address)
        except BadDataError:
            continue
        instance = demangle.instance_in(place.name) if place else ""
        if instance.startswith(class_name + " "):
            heads.add(instance)
    return heads.pop() if len(heads) == 1 else ""

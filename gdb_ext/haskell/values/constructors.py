"""A user's constructor, as a derived `Show` instance writes it."""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterator

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.source.data_types import DeclaredConstructor
from gdb_ext.haskell.values import field_layout, written
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.declarations import Constructor
from gdb_ext.haskell.values.field_layout import Nested, Pointer, Stored, leaves
from gdb_ext.haskell.values.recorded_types import RecordedTypes, is_dictionary
from gdb_ext.haskell.values.typed import typed
from gdb_ext.model.values import (
    Application,
    Atom,
    Certainty,
    Known,
    Limits,
    Node,
    Opaque,
    Value,
)

_UNCERTAIN_ORDER = Known(Opaque("field order uncertain"))
_ORDINARY_REAL = 1e15


def decode(closure: Closure, name: str, source: Constructor | None, types: RecordedTypes) -> Node:
    """Return a constructor with its fields in the declared order, if just one layout fits."""
    fitting = [stored for stored in source.layouts if _fits(closure, stored)] if source else []
    # Layouts that differ only in which fields are strict read the same.
    if source is None or len({_shape(stored) for stored in fitting}) != 1:
        return _undeclared(closure, name, is_misfit=source is not None)
    numbers = _unboxed(closure, fitting[0]).unpack(closure.raw_bytes)
    values = _values(fitting[0], iter(closure.fields), iter(numbers), types)
    is_unpacked = bool(numbers) or Nested in map(type, fitting[0])
    is_suspect = not source.is_recorded and any(map(_looks_retyped, numbers))
    mark = ""
    if source.labels is Certainty.INFERRED:
        mark = " <labels inferred>"
    elif is_suspect or (is_unpacked and source.types is Certainty.INFERRED):
        mark = " <field types inferred>"
    return written.applied(name, source.declared, values, mark)


def _looks_retyped(number: float) -> bool:
    """Return whether a real has the bits of an ordinary integer, or an integer those of a real.

    A source that was edited after the build seems the older if the binary has been copied since.
    """
    if isinstance(number, float):
        is_small_and_negative = struct.pack("<d", number).endswith(b"\xff" * 4)
        return 0 < abs(number) < sys.float_info.min or is_small_and_negative
    (real,) = struct.unpack("<d", (number % (1 << 64)).to_bytes(8, "little"))
    return 1 / _ORDINARY_REAL < abs(real) < _ORDINARY_REAL


def _undeclared(closure: Closure, name: str, is_misfit: bool) -> Node:
    """Show the fields in the heap's order, which puts the pointers first."""
    values = closure.captured()
    if (closure.fields and closure.raw) or (is_misfit and values):
        return Application(written.prefix(name), [*values, _UNCERTAIN_ORDER])
    is_infix = name.startswith(":") and len(values) == 2
    return written.applied(name, DeclaredConstructor((), is_infix=is_infix), values)


def _shape(stored: tuple[Stored, ...]) -> tuple[object, ...]:
    """Return the parts of a layout that affect how it is shown."""
    shape: list[object] = []
    for field in stored:
        if isinstance(field, Nested):
            shape.append((field.name, _shape(field.parts)))
        elif isinstance(field, Pointer):
            shape.append(field.is_string)
        else:
            shape.append(field.type)
    return tuple(shape)


def _fits(closure: Closure, stored: tuple[Stored, ...]) -> bool:
    """Return whether a layout accounts for every word, and each strict field is of its type."""
    pointers = [leaf for leaf in leaves(stored) if isinstance(leaf, Pointer)]
    raw_size = _unboxed(closure, stored).size
    if (len(pointers), raw_size) != (len(closure.fields), len(closure.raw_bytes)):
        return False
    for pointer, value in zip(pointers, closure.fields, strict=True):
        if pointer.constructors and _constructor_name(value) not in (None, *pointer.constructors):
            return False
    # A field was not unpacked if its first pointer leads to the very constructor of its type.
    slots = iter(closure.fields)
    for field in stored:
        held = [next(slots) for leaf in leaves((field,)) if isinstance(leaf, Pointer)]
        if isinstance(field, Nested) and held and _constructor_name(held[0]) == field.name:
            return False
    return True


def _constructor_name(value: Closure) -> str | None:
    """Return a value's constructor: empty if it has none, and None if it cannot be read."""
    try:
        name = value.inspector.constructor(value.table).name if value.constructor else ""
    except BadDataError:
        return None
    return "()" if name == "Unit" and value.constructor.startswith("GHC.Tuple") else name


def _unboxed(closure: Closure, stored: tuple[Stored, ...]) -> struct.Struct:
    """Return the format of a layout's unboxed fields, padded to a whole word."""
    return struct.Struct(f"@{field_layout.number_codes(stored, closure.heap.layout)}0q")


def _values(
    stored: tuple[Stored, ...],
    pointers: Iterator[Closure],
    numbers: Iterator[float],
    types: RecordedTypes,
) -> list[Value]:
    values: list[Value] = []
    for field in stored:
        if isinstance(field, Nested):
            inner = _values(field.parts, pointers, numbers, types)
            values.append(Known(written.applied(field.name, field.declared, inner)))
        elif isinstance(field, Pointer):
            value = next(pointers)
            if field.is_string:
                values.append(_StringField(value.inspector, value.pointer, value.is_held))
            elif not is_dictionary(field.type):
                values.append(typed(value, field.type, types))
        else:
            values.append(Known(written.number(field.type, next(numbers))))
    return values


class _StringField(Closure):
    """A field that is declared as a String. Only that tells `""` from any other empty list."""

    def decode(self, limits: Limits) -> Node:
        return Atom('""') if self.constructor.endswith(".[]") else super().decode(limits)

"""A user's constructor, as a derived `Show` instance writes it."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.readers.source_data_types import Declared
from gdb_ext.haskell.rts.layout import FIRST_WITH_SMALL_FIELDS
from gdb_ext.haskell.values import field_layout, literals
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.declarations import Constructor
from gdb_ext.haskell.values.field_layout import FORMATS, Nested, Pointer, Stored, leaves
from gdb_ext.model.certainty import Certainty
from gdb_ext.model.values import (
    APPLICATION,
    ATOMIC,
    Application,
    Atom,
    Infix,
    Items,
    Known,
    Limits,
    Node,
    Number,
    Opaque,
    Record,
    Value,
)

_UNCERTAIN_ORDER = Known(Opaque("field order uncertain"))


def decode(closure: Closure, name: str, source: Constructor | None) -> Node:
    fitting = [each for each in source.layouts if _fits(closure, each)] if source else []
    # Layouts that differ only in which fields are strict read the same.
    if source is None or len({_shape(each) for each in fitting}) != 1:
        return _undeclared(closure, name, is_misfit=source is not None)
    numbers = _unboxed(closure, fitting[0]).unpack(closure.raw_bytes)
    values = _values(fitting[0], iter(closure.fields), iter(numbers))
    mark = ""
    if source.labels is Certainty.INFERRED:
        mark = " <labels inferred>"
    elif source.types is Certainty.INFERRED and (numbers or Nested in map(type, fitting[0])):
        mark = " <field types inferred>"
    return _applied(name, source.declared, values, mark)


def _undeclared(closure: Closure, name: str, is_misfit: bool) -> Node:
    """Show the fields in the heap's order, which puts the pointers first."""
    values = closure.captured()
    if (closure.fields and closure.raw) or (is_misfit and values):
        return Application(_prefix(name), [*values, _UNCERTAIN_ORDER])
    return _applied(name, Declared((), is_infix=name.startswith(":") and len(values) == 2), values)


def _prefix(name: str) -> str:
    return f"({name})" if name.startswith(":") else name


def _applied(name: str, declared: Declared, values: list[Value], mark: str = "") -> Node:
    if name.startswith("("):
        return Items("(", ")", lambda: values)
    if declared.is_infix:
        return Infix(name if name.startswith(":") else f"`{name}`", declared.precedence, values)
    if declared.is_record and values:
        labels = (field.name for field in declared.fields)
        return Record(_prefix(name) + mark, list(zip(labels, values, strict=True)), APPLICATION)
    return Application(_prefix(name), values) if values else Atom(_prefix(name))


def _shape(stored: tuple[Stored, ...]) -> tuple[object, ...]:
    return tuple(
        (each.name, _shape(each.parts)) if isinstance(each, Nested) else each[:1] for each in stored
    )


def _fits(closure: Closure, stored: tuple[Stored, ...]) -> bool:
    """Return whether a layout accounts for every word, and each strict field is of its type."""
    pointers = [each for each in leaves(stored) if isinstance(each, Pointer)]
    if (len(pointers), _unboxed(closure, stored).size) != (
        len(closure.fields),
        len(closure.raw_bytes),
    ):
        return False
    for pointer, value in zip(pointers, closure.fields, strict=True):
        if pointer.constructors and _constructor_name(value) not in (None, *pointer.constructors):
            return False
    # An unpacked constructor cannot still be there.
    slots = iter(closure.fields)
    for each in stored:
        held = [next(slots) for leaf in leaves((each,)) if isinstance(leaf, Pointer)]
        if isinstance(each, Nested) and held and _constructor_name(held[0]) == each.name:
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
    numbers = (each for each in leaves(stored) if isinstance(each, field_layout.Number))
    codes = [FORMATS[each.type.removesuffix("#")] for each in numbers]
    if closure.heap.layout.version < FIRST_WITH_SMALL_FIELDS:
        codes = [code if code in "df" else "q" if code.islower() else "Q" for code in codes]
    return struct.Struct("@" + "".join(codes) + "0q")


def _values(
    stored: tuple[Stored, ...], pointers: Iterator[Closure], numbers: Iterator[float]
) -> list[Value]:
    values: list[Value] = []
    for each in stored:
        if isinstance(each, Nested):
            inner = _values(each.parts, pointers, numbers)
            values.append(Known(_applied(each.name, each.declared, inner)))
        elif isinstance(each, Pointer):
            value = next(pointers)
            values.append(
                EmptyAsString(value.inspector, value.pointer) if each.is_string else value
            )
        else:
            values.append(Known(_number(each.type, next(numbers))))
    return values


def _number(type_name: str, number: float) -> Atom:
    kind = type_name.removesuffix("#")
    if kind in ("Double", "Float"):
        atom = literals.real(number, literals.DOUBLE if kind == "Double" else literals.FLOAT)
    elif kind == "Char":
        return Atom(literals.character(int(number)).text + type_name.removeprefix(kind))
    else:
        atom = literals.integer(int(number))
    if type_name.endswith("#"):
        suffix = "##" if kind in ("Word", "Double") else "#"
        return Number(atom.text + suffix, ATOMIC, *atom.readings)
    return atom


class EmptyAsString(Closure):
    """A field that is declared as a String. Only that tells `""` from any other empty list."""

    def decode(self, limits: Limits) -> Node:
        return Atom('""') if self.constructor.endswith(".[]") else super().decode(limits)

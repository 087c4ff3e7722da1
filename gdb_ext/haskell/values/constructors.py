"""A user's constructor, as a derived `Show` instance writes it."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from gdb_ext.haskell.readers.source_data_types import DEFAULT_PRECEDENCE, Declared, Field
from gdb_ext.haskell.rts.layout import FIRST_WITH_SMALL_FIELDS, WORD
from gdb_ext.haskell.values import literals
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.model.values import (
    APPLICATION,
    ATOMIC,
    Application,
    Atom,
    Infix,
    Known,
    Limits,
    Node,
    Number,
    Opaque,
    Record,
    Value,
)

# How the types that GHC unpacks into a constructor are stored.
_FORMATS = {
    **dict(zip(("Int", "Int64", "Int32", "Int16", "Int8"), "qqihb", strict=True)),
    **dict(zip(("Word", "Word64", "Word32", "Word16", "Word8"), "QQIHB", strict=True)),
    "Char": "Q",
    "Double": "d",
    "Float": "f",
}
_STRINGS = ("String", "FilePath", "[Char]")
_UNCERTAIN_ORDER = Known(Opaque("field order uncertain"))


def decode(closure: Closure, name: str, declared: Declared | None) -> Node:
    is_operator = name.startswith(":")
    prefix = f"({name})" if is_operator else name
    values = list(_declared_values(closure, declared.fields)) if declared else None
    if declared is None or values is None or len(values) != len(declared.fields):
        values = closure.captured()
        if (closure.fields and closure.raw) or (declared and values):
            return Application(prefix, [*values, _UNCERTAIN_ORDER])
        if is_operator and len(values) == 2:
            return Infix(name, DEFAULT_PRECEDENCE, values)
    elif declared.is_infix:
        return Infix(name if is_operator else f"`{name}`", declared.precedence, values)
    elif declared.is_record and values:
        return Record(
            prefix,
            [(field.name, value) for field, value in zip(declared.fields, values, strict=True)],
            APPLICATION,
        )
    return Application(prefix, values) if values else Atom(prefix)


def _declared_values(closure: Closure, fields: list[Field]) -> Iterator[Value]:
    """Yield the fields in source order; nothing unless the declaration accounts for every word."""
    unboxed = [bool(closure.raw) and _is_unboxed(field) for field in fields]
    if unboxed.count(False) != len(closure.fields) and all(each.mark != "!" for each in fields):
        # If a field without a mark was unpacked, the module must use StrictData.
        unboxed = [_is_unboxed(field._replace(mark=field.mark or "!")) for field in fields]
    formats = [_format(closure, field) for field, raw in zip(fields, unboxed, strict=True) if raw]
    shape = struct.Struct("@" + "".join(formats) + "0q")
    if unboxed.count(False) != len(closure.fields) or shape.size != WORD * len(closure.raw):
        return
    pointers, numbers = iter(closure.fields), iter(shape.unpack(closure.raw_bytes))
    for field, raw in zip(fields, unboxed, strict=True):
        yield Known(_number(field.type, next(numbers))) if raw else _pointer(field, next(pointers))


def _is_unboxed(field: Field) -> bool:
    return field.type.removesuffix("#") in _FORMATS and (
        field.mark == "!" or field.type.endswith("#")
    )


def _format(closure: Closure, field: Field) -> str:
    code = _FORMATS[field.type.removesuffix("#")]
    if closure.heap.layout.version < FIRST_WITH_SMALL_FIELDS and code not in "df":
        return "q" if code.islower() else "Q"
    return code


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


def _pointer(field: Field, value: Closure) -> Value:
    """Return a pointer field, using its declared type to show an empty String as `""`."""
    return EmptyAsString(value.inspector, value.pointer) if field.type in _STRINGS else value


class EmptyAsString(Closure):
    def decode(self, limits: Limits) -> Node:
        return Atom('""') if self.constructor.endswith(".[]") else super().decode(limits)

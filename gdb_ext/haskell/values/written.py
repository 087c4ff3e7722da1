"""Constructors and unboxed numbers, as a derived `Show` instance writes them."""

from __future__ import annotations

from gdb_ext.haskell.source.data_types import DeclaredConstructor
from gdb_ext.haskell.values import literals
from gdb_ext.model.values import (
    APPLICATION,
    ATOMIC,
    Application,
    Atom,
    Infix,
    Items,
    Leaf,
    Node,
    Number,
    Record,
    Value,
)
from gdb_ext.text import printable


def prefix(name: str) -> str:
    """Return a constructor's name as it is written before its fields."""
    return f"({name})" if name.startswith(":") else name


def applied(name: str, declared: DeclaredConstructor, values: list[Value], mark: str = "") -> Node:
    """Return a constructor with its fields. `mark` is a caveat that is shown after the name."""
    name = printable(name)
    if name.startswith("("):
        return Items("(", ")", lambda: values)
    if declared.is_infix and not mark:
        return Infix(name if name.startswith(":") else f"`{name}`", declared.precedence, values)
    if declared.is_record and values:
        labels = (printable(field.name) for field in declared.fields)
        return Record(prefix(name) + mark, list(zip(labels, values, strict=True)), APPLICATION)
    return Application(prefix(name) + mark, values) if values else Atom(prefix(name))


def number(type_name: str, number: float) -> Leaf:
    """Return an unboxed field's number. A primitive type, such as `Int#`, adds its suffix."""
    kind = type_name.removesuffix("#")
    if kind in ("Double", "Float"):
        atom = literals.real(number, literals.DOUBLE if kind == "Double" else literals.FLOAT)
    elif kind == "Char":
        character = literals.character(int(number))
        return character if kind == type_name else Atom(character.text + "#")
    else:
        atom = literals.integer(int(number))
    if type_name.endswith("#"):
        suffix = "##" if kind in ("Word", "Double") else "#"
        return Number(atom.text + suffix, ATOMIC, atom.readings)
    return atom

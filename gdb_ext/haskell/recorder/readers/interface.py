"""Reads the declarations of types in a dump of a module's interface.

There each field is marked as it is really stored, whatever its declaration and the flags asked for.
"""

from __future__ import annotations

import re
from itertools import chain, takewhile

from gdb_ext.haskell.names import types
from gdb_ext.haskell.readers.debug_fun import (
    UNKNOWN_TYPE,
    DataConstructor,
    RecordedField,
    Type,
    TypeDeclaration,
)
from gdb_ext.haskell.source.data_types import DEFAULT_PRECEDENCE, bracket_groups, split_tokens

_DECLARATION = re.compile(r"(?m)^  (data|newtype|type) (?!family|role|instance)(.*(?:\n   .*)*)")
_FIXITIES = re.compile(r"(?m)^fixities (.*(?:\n .*)*)")
_UNPACK = "{-# UNPACK #-}"
_TOKEN = re.compile(
    r"""\{-\#\ UNPACK\ \#-\}|"(?:[^"\\]|\\.)*"|`[\w']+`|\(\#(?=\s)|\#\)|[()\[\]{},]|!(?=[\w(\['])
    |(?:[A-Z][\w']*\.)*(?:[\w']+\#*|[^\w\s()\[\]{},`"]+)""",
    re.VERBOSE,
)
_QUALIFIED = re.compile(r"((?:[A-Z][\w']*\.)+)(.+)")


class _UnreadableError(Exception):
    """A declaration has a form that we do not read. Its constructors are then left out."""


def declarations(dump: str) -> list[TypeDeclaration]:
    listed = " ".join(_FIXITIES.findall(dump))
    fixities = {
        name: int(level) for level, name in re.findall(r"infix[lr]? (\d)\s+([^\s,]+)", listed)
    }
    by_name = {}
    for keyword, text in _DECLARATION.findall(dump):
        try:
            declaration = _declaration(keyword, _TOKEN.findall(text), fixities)
        except _UnreadableError:
            continue
        by_name[declaration.name] = declaration
    return list(by_name.values())


def _atoms(tokens: list[str]) -> list[list[str]]:
    """Group each bracket with what it holds, and each strictness mark with what follows."""
    atoms: list[list[str]] = []
    for group in bracket_groups(tokens):
        if atoms and atoms[-1][-1] in ("!", _UNPACK):
            atoms[-1] += group
        else:
            atoms.append(group)
    return atoms


def _declaration(keyword: str, tokens: list[str], fixities: dict[str, int]) -> TypeDeclaration:
    head, *body = split_tokens(tokens, "=")
    if len(body) != 1 or not head or not head[0][0].isupper() or "where" in head:
        raise _UnreadableError  # A kind signature, an operator or a GADT.
    parameters = tuple(atom[1] if atom[0] == "(" else atom[0] for atom in _atoms(head[1:]))
    if keyword == "type":
        return TypeDeclaration(keyword, head[0], parameters, (), _type(body[0]))
    constructors = tuple(_constructor(choice, fixities) for choice in split_tokens(body[0], "|"))
    return TypeDeclaration(keyword, head[0], parameters, constructors)


def _constructor(tokens: list[str], fixities: dict[str, int]) -> DataConstructor:
    if not tokens or "=>" in takewhile(lambda token: token != "{", tokens):
        raise _UnreadableError  # A constructor with a context also holds dictionaries.
    if tokens[0] == "forall":
        tokens = tokens[len(list(takewhile(lambda token: token != ".", tokens))) + 1 :]
    atoms = _atoms(tokens)
    for number, atom in enumerate(atoms):
        if number and atom[0][0] in ":`":
            name = atom[0].strip("`")
            sides = atoms[:number], atoms[number + 1 :]
            fields = tuple(_field("", list(chain.from_iterable(side))) for side in sides)
            return DataConstructor(name, fields, True, fixities.get(name, DEFAULT_PRECEDENCE))
    if not atoms:
        raise _UnreadableError
    name = _unbracketed(atoms[0])
    if atoms[1:] and atoms[1][0] == "{":
        labelled = (split_tokens(part, "::") for part in split_tokens(atoms[1][1:-1], ",") if part)
        fields = tuple(_field(_unbracketed(parts[0]), parts[-1]) for parts in labelled)
    else:
        fields = tuple(_field("", atom) for atom in atoms[1:])
    return DataConstructor(name, fields, False, DEFAULT_PRECEDENCE)


def _unbracketed(tokens: list[str]) -> str:
    return "".join(token for token in tokens if token not in "()")


def _field(label: str, tokens: list[str]) -> RecordedField:
    marks = list(takewhile(lambda token: token in ("!", _UNPACK), tokens))
    return RecordedField(label, _type(tokens[len(marks) :]), bool(marks), _UNPACK in marks)


def _type(tokens: list[str]) -> Type:
    for arrow in (types.CONSTRAINED, types.FUNCTION):
        *arguments, result = split_tokens(tokens, arrow)
        if arguments:
            whole = _type(result)
            for argument in reversed(arguments):
                whole = (arrow, _type(argument), whole)
            return whole
    atoms = list(map(_atom, _atoms(tokens)))
    is_plain = all(types.bare(atom[0])[0].isalnum() or atom[0][0] in '[("_-=' for atom in atoms)
    return (
        (*atoms[0], *atoms[1:]) if atoms and is_plain and "forall" not in tokens else UNKNOWN_TYPE
    )


def _atom(tokens: list[str]) -> Type:
    first, inner = tokens[0], tokens[1:-1]
    if first == "[":
        return (types.LIST, _type(inner)) if inner else (types.LIST,)
    if first in ("(", "(#"):
        parts = split_tokens(inner, ",") if inner else []
        if len(parts) == 1 and first == "(":
            return _type(inner)
        commas = "," * (len(parts) - 1)
        return (
            f"({commas})" if first == "(" else f"(#{commas}#)",
            *map(_type, filter(None, parts)),
        )
    qualified = _QUALIFIED.fullmatch(first)
    return (types.type_name(qualified[1][:-1], qualified[2]) if qualified else first,)

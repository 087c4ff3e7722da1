"""Reads constructor declarations from a module's source.

They give what the heap lacks: the names, order and types of fields, and fixities.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.haskell.readers.source_text import code_only

DEFAULT_PRECEDENCE = 9

_DECLARATION = re.compile(
    r"^( *)data\s(?:(?!\bwhere\b)[^=\n]|\n+\1 |=>)*?=(?![>=])(.*(?:\n(?:\1 .*| *$))*)", re.MULTILINE
)
_FIXITY = re.compile(r"^ *infix[lr]?\s+(\d)\s+(.*)", re.MULTILINE)
_TOKEN = re.compile(r"`[\w']+`|[\w'.]+#*|[()\[\]{},]|[^\w\s()\[\]{},`']+")
_UNICODE_SYNTAX = str.maketrans({"∷": " :: ", "→": " -> ", "⇒": " => ", "∀": " forall "})
_OPENERS, _CLOSERS = "([{", ")]}"


class Field(NamedTuple):
    name: str
    type: str
    mark: str  # The strictness mark: `!`, `~` or nothing.


class Declared(NamedTuple):
    fields: list[Field]
    is_record: bool = False
    is_infix: bool = False
    precedence: int = DEFAULT_PRECEDENCE


def read_constructors(lines: list[str], literate: bool) -> dict[str, Declared]:
    code = code_only(lines, literate).translate(_UNICODE_SYNTAX)
    precedences = {
        name.strip(" `"): int(level)
        for level, names in _FIXITY.findall(code)
        for name in names.split(",")
    }
    found: dict[str, Declared | None] = {}
    for declaration in _DECLARATION.finditer(code):
        body = re.split(r"\bderiving\b|;", declaration[2])[0]
        for tokens in _split(_TOKEN.findall(body), "|"):
            if tokens and "=>" not in tokens and "forall" not in tokens:
                name, declared = _constructor(tokens)
                # Two constructors with one name must be under #if, and we cannot tell which was
                # compiled.
                declared = declared._replace(precedence=precedences.get(name, DEFAULT_PRECEDENCE))
                found[name] = None if name in found else declared
    return {name: declared for name, declared in found.items() if declared}


def _groups(tokens: list[str]) -> Iterator[list[str]]:
    """Yield each token outside brackets, and each bracketed run."""
    group: list[str] = []
    depth = 0
    for token in tokens:
        group.append(token)
        if token in _OPENERS:
            depth += 1
        elif token in _CLOSERS:
            depth -= 1
        if depth <= 0:
            yield group
            group = []


def _split(tokens: list[str], separator: str) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for group in _groups(tokens):
        if group == [separator]:
            parts.append([])
        else:
            parts[-1] += group
    return parts


def _constructor(tokens: list[str]) -> tuple[str, Declared]:
    groups = list(_groups(tokens)) or [[""]]
    operators = [first for first, *rest in groups if not rest and first.startswith((":", "`"))]
    if len(operators) == 1:
        fields = [_field("", side) for side in _split(tokens, operators[0])]
        return operators[0].strip("`"), Declared(fields, is_infix=True)
    name = groups[0][len(groups[0]) // 2]
    if len(groups) == 2 and groups[1][0] == "{":
        return name, Declared(list(_record_fields(groups[1][1:-1])), is_record=True)
    fields, marks = [], []
    for group in groups[1:]:
        if group in (["!"], ["~"]):
            marks = group
        else:
            fields.append(_field("", marks + group))
            marks = []
    return name, Declared(fields)


def _record_fields(tokens: list[str]) -> Iterator[Field]:
    names = []
    for part in _split(tokens, ","):
        name, *typed = _split(part, "::")
        names.append("".join(name))
        if typed:
            yield from (_field(each, typed[0]) for each in names)
            names = []


def _field(name: str, tokens: list[str]) -> Field:
    words = [token for token in tokens if token not in ("!", "~", "(", ")")]
    type_name = "".join(words) if words[:1] == ["["] else "".join(words[:1]).rpartition(".")[2]
    mark = tokens[0] if tokens[:1] in (["!"], ["~"]) else ""
    return Field(name, "" if "->" in words or "," in words else type_name, mark)

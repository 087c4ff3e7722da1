"""Reads constructor declarations from a module's source.

They give what the heap lacks: the names, order and types of fields, and fixities.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple, TypeVar

from gdb_ext.haskell.source.text import code_only

DEFAULT_PRECEDENCE = 9
UNPACK, NOUNPACK = "¤", "¢"  # Tokens that stand for the pragmas, which are otherwise comments.

_DECLARATION = re.compile(
    r"^( *)(data|newtype|type)\s((?:(?!\bwhere\b)[^=\n]|\n+\1 |=>)*?)=(?![>=])"
    r"(.*(?:\n(?:\1 .*| *$))*)",
    re.MULTILINE,
)
_AFTER_SEPARATOR = re.compile(r"[;{] *(?=(?:data|newtype|type|import|infix[lr]?)\s)")
_PRAGMA = re.compile(r"\{-#\s*(NO)?UNPACK\s*#-\}", re.IGNORECASE)
_IMPORT = re.compile(r"^ *import\s+(?:safe\s+)?(?:qualified\s+)?(?:0+\s+)?([\w'.]+)", re.MULTILINE)
_FIXITY = re.compile(r"^ *infix[lr]?\s+(\d)\s+([^;}\n]*)", re.MULTILINE)
_TOKEN = re.compile(r"`[\w']+`|[\w'.]+#*|[()\[\]{},]|[^\w\s()\[\]{},`']+")
_UNICODE_SYNTAX = str.maketrans({"∷": " :: ", "→": " -> ", "⇒": " => ", "∀": " forall "})
_OPENERS, _CLOSERS = ("(", "[", "{", "(#"), (")", "]", "}", "#)")
_MAX_TYPE_TOKENS = 200  # This bounds the recursion into brackets.
_T = TypeVar("_T")
_MARKS = ("!", "~", UNPACK, NOUNPACK)


class DeclaredField(NamedTuple):
    name: str
    type: str  # The type's outermost name, or a list type in full. Empty for a function.
    mark: str  # The strictness mark: `!`, `~` or nothing.
    pragma: str = ""
    parts: tuple[DeclaredField, ...] = ()  # The parts of a tuple, whose type is named like `(,)`.


class DeclaredConstructor(NamedTuple):
    """A constructor, as its declaration gives it."""

    fields: tuple[DeclaredField, ...]
    is_record: bool = False
    is_infix: bool = False
    precedence: int = DEFAULT_PRECEDENCE
    type_name: str = ""


class DataType(NamedTuple):
    keyword: str  # "data", "newtype" or "type".
    constructors: list[str]  # Empty for a synonym, and if some could not be read.
    meaning: DeclaredField | None = None  # What a synonym stands for.


class Declarations(NamedTuple):
    constructors: dict[str, DeclaredConstructor]
    types: dict[str, DataType]
    imports: list[str]


def read_declarations(lines: list[str], literate: bool) -> Declarations:
    """Return a module's types and imports. GADTs and existential constructors are left out."""
    kept = [
        _PRAGMA.sub(lambda pragma: f" {NOUNPACK if pragma[1] else UNPACK} ", line) for line in lines
    ]
    code = _AFTER_SEPARATOR.sub("\n", code_only(kept, literate).translate(_UNICODE_SYNTAX))
    precedences = {
        name.strip(" `"): int(level)
        for level, names in _FIXITY.findall(code)
        for name in names.split(",")
    }
    constructors: list[tuple[str, DeclaredConstructor]] = []
    types: list[tuple[str, DataType]] = []
    for _, keyword, head, body in _DECLARATION.findall(code):
        type_name = next(iter(head.rpartition("=>")[2].split()), "")
        tokens = _balanced(_TOKEN.findall(re.split(r"\bderiving\b|;", body)[0]))
        if keyword == "type":
            types.append((type_name, DataType(keyword, [], _field("", tokens))))
            continue
        choices = split_tokens(tokens, "|")
        read = [
            _constructor(choice)
            for choice in choices
            if choice and {"=>", "forall"}.isdisjoint(choice)
        ]
        for name, declared in read:
            precedence = precedences.get(name, DEFAULT_PRECEDENCE)
            constructors.append(
                (name, declared._replace(precedence=precedence, type_name=type_name))
            )
        names = [name for name, _ in read] if len(read) == len(choices) else []
        types.append((type_name, DataType(keyword, names)))
    return Declarations(_unique(constructors), _unique(types), _IMPORT.findall(code))


def _unique(named: list[tuple[str, _T]]) -> dict[str, _T]:
    """Drop the names that are declared twice, under #if: we cannot tell which was compiled."""
    counts = Counter(name for name, _ in named)
    return {name: declared for name, declared in named if counts[name] == 1}


def _balanced(tokens: list[str]) -> list[str]:
    """Cut the tokens at the brace that closes a module."""
    groups = takewhile(lambda group: group != ["}"], bracket_groups(tokens))
    return [token for group in groups for token in group]


def bracket_groups(tokens: list[str]) -> Iterator[list[str]]:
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


def split_tokens(tokens: list[str], separator: str) -> list[list[str]]:
    """Split at the separators that are outside all brackets."""
    parts: list[list[str]] = [[]]
    for group in bracket_groups(tokens):
        if group == [separator]:
            parts.append([])
        else:
            parts[-1] += group
    return parts


def _constructor(tokens: list[str]) -> tuple[str, DeclaredConstructor]:
    groups = list(bracket_groups(tokens)) or [[""]]
    operators = [first for first, *rest in groups if not rest and first.startswith((":", "`"))]
    if len(operators) == 1:
        sides = [_field("", side) for side in split_tokens(tokens, operators[0])]
        return operators[0].strip("`"), DeclaredConstructor(tuple(sides), is_infix=True)
    name = groups[0][len(groups[0]) // 2]  # An operator stands between brackets.
    if len(groups) == 2 and groups[1][0] == "{":
        return name, DeclaredConstructor(tuple(_record_fields(groups[1][1:-1])), is_record=True)
    fields: list[DeclaredField] = []
    marks: list[str] = []
    for group in groups[1:]:
        if group[0] in _MARKS:
            marks += group
        else:
            fields.append(_field("", marks + group))
            marks = []
    return name, DeclaredConstructor(tuple(fields))


def _record_fields(tokens: list[str]) -> Iterator[DeclaredField]:
    names = []
    for part in split_tokens(tokens, ","):
        name, *typed = split_tokens(part, "::")
        names.append("".join(name))
        if typed:
            yield from (_field(label, typed[0]) for label in names)
            names = []


def _field(name: str, tokens: list[str]) -> DeclaredField:
    marks = list(takewhile(lambda token: token in _MARKS, tokens))
    mark = next((token for token in marks if token in "!~"), "")
    pragma = next((token for token in marks if token not in "!~"), "")
    groups = list(bracket_groups(tokens[len(marks) :]))
    if not groups or ["->"] in groups or ["=>"] in groups:
        return DeclaredField(name, "", mark, pragma)
    if groups[0][0] == "[":
        return DeclaredField(name, "".join(groups[0]), mark, pragma)
    if groups[0][0] != "(":
        return DeclaredField(name, groups[0][0].rpartition(".")[2], mark, pragma)
    if len(tokens) > _MAX_TYPE_TOKENS:
        return DeclaredField(name, "", mark, pragma)
    parts = tuple(_field("", part) for part in split_tokens(groups[0][1:-1], ",") if part)
    if len(parts) == 1:
        return parts[0]._replace(name=name, mark=mark, pragma=pragma)
    return DeclaredField(name, f"({',' * (len(parts) - 1)})", mark, pragma, parts)

"""Reads a dump of Core without types, from the desugarer, the simplifier or CorePrep."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, Union

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.readers.debug_fun import Span

NOTE = r"src<([^\n]*?):(?:\((\d+),(\d+)\)-\((\d+),(\d+)\)|(\d+):(\d+)(?:-(\d+))?)>"
_NOTE = re.compile(NOTE)
_TOKEN = re.compile(
    r"""[(](?:\#(?=[\s,|]|\#[)]))?|\#[)]|[){};,]
    |src<[^\n]*?:[-\d(),:]+>
    |\s;  # Within a coercion. The semicolon that ends something has no space before it.
    |hpc<\S*?,\d+>
    |"(?:[^"\\]|\\.)*"\#?
    |'(?:[^'\\]|\\.[^']*)'\#?
    |[^\s(){};,]+""",
    re.VERBOSE | re.DOTALL,
)
# An empty line follows each top-level binding.
_TOP_LEVEL = re.compile(r"(?m)^(?:Rec \{\n)?(?:-- .*\n)*(\S+)\s+=(?=\s)(.*(?:\n(?!end Rec ).+)*)")
_LETS = ("let", "letrec", "join", "joinrec")
_ENDS = frozenset((")", "#)", "}", ";", ",", "of", "in", ""))
_OPENERS, _CLOSERS = ("(", "(#", "{"), (")", "#)", "}")
UNBOXED_TUPLE = "(#"


class CoreTick(NamedTuple):
    file: str
    span: Span
    body: Expression


class CoreApplication(NamedTuple):
    parts: list[Expression]  # The function comes first. A tuple has its opening bracket there.


class Lambda(NamedTuple):
    binders: list[str]
    body: Expression


class Let(NamedTuple):
    bindings: list[tuple[str, Expression]]
    body: Expression
    is_join: bool


class Alternative(NamedTuple):
    constructor: str
    binders: list[str]
    body: Expression


class Case(NamedTuple):
    scrutinee: Expression
    binder: str  # Empty if the binder is not used.
    alternatives: list[Alternative]


Expression = Union[str, CoreTick, CoreApplication, Lambda, Let, Case]  # noqa: UP007


def note_span(match: re.Match[str]) -> Span:
    """Return the span in a match of NOTE. GHC prints the last column, and not the one after."""
    _, *numbers = match.groups()
    if numbers[0]:
        line, column, end_line, last = map(int, numbers[:4])
        return line, column, end_line, last + 1
    return int(numbers[4]), int(numbers[5]), int(numbers[4]), int(numbers[6] or numbers[5]) + 1


def top_level_texts(dump: str) -> list[tuple[str, str]]:
    """Return the name and the text of each top-level binding."""
    return [(name.strip("()"), text) for name, text in _TOP_LEVEL.findall(dump)]


def parse(text: str) -> Expression:
    parser = _Parser(text)
    expression = parser.expression()
    parser.expect("")
    return expression


def children(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, CoreApplication):
        yield from expression.parts
    elif isinstance(expression, Case):
        yield expression.scrutinee
        yield from (alternative.body for alternative in expression.alternatives)
    elif not isinstance(expression, str):
        if isinstance(expression, Let):
            yield from (value for _, value in expression.bindings)
        yield expression.body


def without_notes(expression: Expression) -> Expression:
    while isinstance(expression, CoreTick):
        expression = expression.body
    return expression


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = ["", "", *reversed(_TOKEN.findall(text))]

    def expect(self, wanted: str) -> None:
        if (token := self._take()) != wanted:
            raise BadDataError(f"its Core has `{token}` where `{wanted}` was expected")

    def _take(self) -> str:
        if not self._tokens:
            raise BadDataError("its Core ends early")
        return self._tokens.pop()

    def expression(self) -> Expression:
        tokens, parts = self._tokens, list[Expression]()
        while (token := self._take()) not in _ENDS:
            if token in ("(", "(#"):
                parts.append(self._bracketed(token))
            elif token == "{":  # A foreign call, with its type.
                self._skip_type()
                self.expect("}")
                parts.append("{}")
            elif token == "`cast`":
                self._skip_type()
            elif token == "\\":
                parts.append(Lambda(self._binders("->"), self.expression()))
            elif token == "case":
                parts.append(self._case())
            elif token in _LETS and tokens[-1] == "{":
                parts.append(self._let(token))
            elif token.startswith("src<") and (note := _NOTE.fullmatch(token)):
                parts.append(CoreTick(note[1], note_span(note), self.expression()))
            elif token in ("TYPE:", "CO:"):
                self._skip_type()
            elif token != "jump" and not token.startswith(("scc<", "tick<", "scctick<", "hpc<")):
                parts.append(token)
        tokens.append(token)
        return parts[0] if len(parts) == 1 else CoreApplication(parts or ["()"])

    def _bracketed(self, opening: str) -> Expression:
        parts = [self.expression()]
        while (token := self._take()) == ",":
            parts.append(self.expression())
        if token not in (")", "#)"):
            raise BadDataError(f"its Core has `{token}` where a bracket should close")
        return (
            parts[0] if len(parts) == 1 and opening == "(" else CoreApplication([opening, *parts])
        )

    def _skip_type(self) -> None:
        depth = 0
        while (token := self._take()) not in _ENDS or (depth and token):
            # A list type's brackets are not tokens, but hold a comma only within round ones.
            depth += (token in _OPENERS) - (token in _CLOSERS)
        self._tokens.append(token)

    def _binders(self, end: str) -> list[str]:
        """Read up to a token. Leave out brackets, and the binders of types."""
        binders = []
        while (token := self._take()) != end:
            if token and token[0] not in "(),@" and token != "#)":
                binders.append(token)
        return binders

    def _case(self) -> Case:
        scrutinee = self.expression()
        self.expect("of")
        binder = "".join(self._binders("{")[:1])
        alternatives = []
        while self._tokens[-1] != "}":
            constructor = self._take()
            alternatives.append(Alternative(constructor, self._binders("->"), self.expression()))
            if self._tokens[-1] == ";":
                self._take()
        self.expect("}")
        return Case(scrutinee, binder, alternatives)

    def _let(self, keyword: str) -> Let:
        self.expect("{")
        bindings = []
        while self._tokens[-1] != "}":
            name, *parameters = self._binders("=") or ["@"]
            value = self.expression()
            bindings.append((name, Lambda(parameters, value) if parameters else value))
            if self._tokens[-1] == ";":
                self._take()
        self.expect("}")
        self.expect("in")
        return Let(bindings, self.expression(), keyword.startswith("join"))

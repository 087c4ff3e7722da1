"""One Haskell source file, and what its syntax says about a position: its binding, type and words.

GHC names a procedure after its enclosing binding only, and records nothing for a function that it
inlined or for an instance. The source has all of that, and layout is enough to find it.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container
from functools import cached_property
from itertools import accumulate, pairwise

from gdb_ext.haskell.names.types import BUILT_IN
from gdb_ext.haskell.source.layout import (
    NOT_BLANK,
    OPERATOR,
    VARIABLE,
    Binding,
    Item,
    LayoutScanner,
    Point,
)
from gdb_ext.haskell.source.statements import DO, Statements
from gdb_ext.haskell.source.text import code_only, is_literate, read_haskell

_MODULE_HEADER = re.compile(r"\A\s*module\b.*?\bwhere\b", re.DOTALL)
_CLASS_NAME = re.compile(r"(?:[A-Z][\w']*\.)*([A-Z][\w']*)")
_NAME = re.compile(rf"[\w']+#*|{OPERATOR}")
_PLAIN_HEAD = re.compile(rf"(?:(?:{VARIABLE}|{OPERATOR}(?<![=|@!~]))(?:\s+|$))+(?:=\s*)?$")
_BODY_TOKEN = re.compile(r"(?:[=|]\s+)?(?![=|]\s|let\b|m?do\b|where\b|\\)(?=\S)")
_SIGNED_NAME = rf"(?:{VARIABLE}|\(\s*{OPERATOR}\s*\))"
_SIGNATURE = re.compile(rf"({_SIGNED_NAME}(?:\s*,\s*{_SIGNED_NAME})*)\s*(?:::|∷)")
# With these blanked, a line in explicit braces reads like one in layout style.
_AT_EDGE = re.compile(r"^ *[;{](?= )|[;{}][;} ]*$", re.MULTILINE)
_MAX_HEAD_LINES = 2
_MAX_PATTERN_LINES = 20
_SHORTEST_COPY = 6


class ParsedSource:
    """`lines` has the code alone, with comments, strings and the module's header blanked."""

    def __init__(self, lines: list[str], literate: bool) -> None:
        code = code_only(lines, literate)
        code = _MODULE_HEADER.sub(lambda header: re.sub(r"[^\n]", " ", header[0]), code)
        self.lines = _AT_EDGE.sub(lambda marks: " " * len(marks[0]), code).split("\n")
        self.statements = Statements(self.lines)
        scanner = LayoutScanner(code)
        self._points, self._items = scanner.points, scanner.items
        self._top_level = scanner.top_level
        self._words_from: dict[Point, set[str]] = {}

    def _item_at(self, point: Point) -> Item:
        return self._items[bisect_right(self._points, point) - 1]

    def binding_at(self, point: Point) -> Binding | None:
        return self._item_at(point).binding

    def function_at(self, point: Point) -> Binding | None:
        """Return the innermost binding around a point that is not a local value."""
        binding = self.binding_at(point)
        while binding and not binding.is_function:
            binding = binding.outer
        return binding

    @cached_property
    def functions(self) -> set[Binding]:
        return {item.binding for item in self._items if item.binding and item.binding.is_function}

    def starts_declaration(self, point: Point) -> bool:
        return self._points[bisect_right(self._points, point) - 1] == point

    def mentions(self, point: Point, name: str) -> bool:
        return name in self.words_from(point)

    def words_from(self, point: Point) -> set[str]:
        """Return the names in the rest of a line or, at a binding's head, in all of the binding."""
        if point not in self._words_from:
            self._words_from[point] = set(_NAME.findall(self._text, *self._extent_from(point)))
        return self._words_from[point]

    def uses_from(self, point: Point, names: Container[str]) -> list[Point]:
        """Return the uses of some names in the text that `words_from` covers.

        The name at the start of a clause or a signature is not a use.
        """
        words = _NAME.finditer(self._text, *self._extent_from(point))
        uses = (self._point_at(word.start()) for word in words if word[0] in names)
        return [use for use in uses if not self.starts_declaration(use)]

    def _point_at(self, offset: int) -> Point:
        line = bisect_right(self._line_offsets, offset)
        return line, offset - self._line_offsets[line - 1] + 1

    def _extent_from(self, point: Point) -> tuple[int, int]:
        """Return the offsets in `_text` of a point, and of the end of its `last_line_from`."""
        line, column = point
        if not 0 < line <= len(self.lines):
            return 0, 0
        offsets = self._line_offsets
        return offsets[line - 1] + max(column - 1, 0), offsets[self.last_line_from(point)]

    def last_line_from(self, point: Point) -> int:
        """Return the last line of the binding whose head is at a point; else the point's line."""
        line, column = point
        binding = self.binding_at(point)
        if binding is None or binding.head != point:
            return line
        after = bisect_right(self._points, point)
        while after < len(self._points) and self._points[after][1] >= column:
            inner = self._items[after].binding
            if not inner or not (inner.path + ".").startswith(binding.path + "."):
                break
            after += 1
        if after == len(self._points):
            next_start = len(self.lines) + 1
        else:
            next_start = max(line + 1, self._points[after][0])
        return max(line, self.statements.neighbour(next_start, -1)[0])

    def clauses_at(self, head: Point) -> list[str]:
        """Return the first lines of each clause of the top-level binding that starts at a point."""
        binding, clauses = self.binding_at(head), []
        if binding is None or binding.head != head or binding.path != self.word_at(head):
            return []
        for number in range(bisect_right(self._points, head) - 1, len(self._points)):
            (line, column), item = self._points[number], self._items[number]
            if column <= head[1] and item.binding != binding:
                break
            if column == head[1]:
                text = "\n".join(self.lines[line - 1 : line + _MAX_PATTERN_LINES])
                clauses.append(text[column - 1 :])
        return clauses

    def may_redefine(self, name: str) -> bool:
        """Return whether a standard type's name may stand for another type in this module."""
        return name in self._declared_or_hidden_types and name in BUILT_IN

    @cached_property
    def _declared_or_hidden_types(self) -> set[str]:
        hidden = " ".join(re.findall(r"hiding\s*\(((?:[^()]|\([^()]*\))*)", self._text))
        declared = re.findall(r"(?m)^(?:data|newtype|type)\s+(\w+)", self._text)
        return {*re.findall(r"\w+", hidden), *declared}

    def signature_at(self, point: Point) -> str:
        """Return the declared type of the top-level binding around a point, or nothing."""
        binding = self.binding_at(point)
        return self.signatures.get(binding.path.partition(".")[0], "") if binding else ""

    @cached_property
    def signatures(self) -> dict[str, str]:
        """The declared types of the top-level functions, but for operators."""
        signatures = {}
        starts = [self._line_offsets[line - 1] + column - 1 for line, column in self._top_level]
        for start, end in pairwise([*starts, len(self._text)]):
            if signature := _SIGNATURE.match(self._text, start, end):
                declared = self._text[signature.end() : end].rstrip("; \n")
                for name in signature[1].split(","):
                    if "(" not in name:
                        signatures[name.strip()] = declared
        return signatures

    def body_start(self, head: Point) -> Point | None:
        """Return where the body of the function at `head` starts.

        Return None unless that is on a later line, with no pattern match or statement before it.
        """
        line, column = head
        binding = self.binding_at(head)
        if binding is None or binding.head != head:
            return None
        if not _PLAIN_HEAD.match(self.lines[line - 1], column - 1):
            return None
        following, indent = self.statements.neighbour(line, 1)
        first = _BODY_TOKEN.match(self.lines[following - 1], indent) if indent >= column else None
        return (following, first.end() + 1) if first else None

    def first_statement(self, head: Point) -> Point | None:
        """Return where the do block that is a function's body starts, if it has one."""
        line = head[0]
        for _ in range(_MAX_HEAD_LINES):
            if 0 < line <= len(self.lines) and (opening := DO.search(self.lines[line - 1])):
                if self.function_at((line, opening.start() + 1)) != self.function_at(head):
                    return None
                if rest := NOT_BLANK.search(self.lines[line - 1], opening.end()):
                    return line, rest.start() + 1
                line, indent = self.statements.neighbour(line, 1)
                return (line, indent + 1) if line else None
            line = self.statements.neighbour(line, 1)[0] if line else 0
        return None

    def expression_at(self, point: Point) -> str:
        """Return the rest of a line, up to a bracket that closes around the point."""
        line, column = point
        return _expression("".join(self.lines[line - 1 : line])[column - 1 :])

    def places_of(self, expression: str) -> list[Point]:
        """Return where an expression occurs; nowhere if it is too short to tell anything."""
        if len(expression) < _SHORTEST_COPY:
            return []
        matches = re.finditer(re.escape(expression), self._text)
        points = (self._point_at(match.start()) for match in matches)
        return [point for point in points if self.expression_at(point) == expression]

    def word_at(self, point: Point) -> str:
        """Return the name or operator that starts at a point; empty if there is none."""
        word = _NAME.match("".join(self.lines[point[0] - 1 : point[0]]), point[1] - 1)
        return word[0] if word else ""

    def count_uses(self, name: str) -> int:
        """Return how often a name occurs, other than at the start of its signature or a clause."""
        return self.words[name] - self._first_words[name]

    @cached_property
    def _first_words(self) -> Counter[str]:
        return Counter(map(self.word_at, set(self._points[1:])))

    @cached_property
    def words(self) -> Counter[str]:
        """How often each name and operator occurs in the file."""
        return Counter(_NAME.findall(self._text))

    @cached_property
    def _text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def _line_offsets(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.lines), initial=0))

    def derived_instance_at(self, point: Point) -> str:
        """Return the label of the instance that the class named at `point` derives, if it does."""
        item = self._item_at(point)
        if not item.type_name:
            return item.prefix.removesuffix(".")
        line, column = point
        if line > len(self.lines):
            return ""
        name = _CLASS_NAME.match(self.lines[line - 1], column - 1)
        before = [*self.lines[item.line - 1 : line - 1], self.lines[line - 1][: column - 1]]
        derives = any("deriving" in text for text in before)
        return f"({name[1]} {item.type_name})" if name and derives else ""


def _expression(text: str) -> str:
    """Return the start of some text, up to a bracket that it did not open."""
    depth = 0
    for bracket in re.finditer(r"[()\[\]]", text):
        depth += 1 if bracket[0] in "([" else -1
        if depth < 0:
            return text[: bracket.start()].strip()
    return text.strip()


def parse_source(path: str) -> ParsedSource | None:
    """Return a file's syntax, or None if the file is empty or cannot be read."""
    lines = read_haskell(path)
    return ParsedSource(lines, is_literate(path)) if lines else None

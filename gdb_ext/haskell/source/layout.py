"""Finds where each declaration in Haskell source starts and ends, by layout or explicit braces."""

from __future__ import annotations

import re
from typing import NamedTuple

Point = tuple[int, int]  # Line and column.

OPERATOR = r"[^\w\s(),;\[\]`{}\"']+"
VARIABLE = r"[^\W\dA-Z][\w']*#*"
_STRUCTURE = re.compile(
    # Brackets, separators, `let`, `where` and `in`. A first class of letters makes the search fast.
    r"[()\[\]{},;lwi](?:(?<![lwi])|(?<![\w'.].)(?:(?<=l)et|(?<=w)here|(?<=i)n)(?![\w']))"
)
_HEAD_TOKEN = re.compile(rf"`[\w']+`|[\w']+#*|{OPERATOR}|[()\[\]{{}};]")
_SIMPLE_HEAD = re.compile(rf"({VARIABLE})[\w'\s\[\]]*?\s(=|\||::)\s")
_VALUE_HEAD = re.compile(rf"!?{VARIABLE}\s*(?:\||=(?!\s*(?:m?do\b|\\)))")
_PREFIX_OPERATOR = re.compile(rf"\(\s*({OPERATOR})\s*\)")
_INSTANCE = re.compile(r"instance\s+(?:(?:forall\b|∀)[^.]*\.)?(?:.*(?:=>|⇒))?(.*)", re.DOTALL)
_TYPE_DECLARATION = re.compile(r"(?:data|newtype)\s+(?:instance\s+)?(?:[^=]*(?:=>|⇒)\s*)?([\w']+)")
_FOREIGN = re.compile(rf"foreign\s+import\b[^:]*?({VARIABLE})\s*(?:::|∷)")
_PATTERN_SYNONYM = re.compile(r"pattern\s+(?:[A-Z]|\(\s*:|[\w']+\s*[:`])")
_STATEMENTS = re.compile(r"(?<![\w'])(?:m?do|of|(?<=\\)cases?)(?![\w'])(?!\s*\{)|[()\[\]{}]")
NOT_BLANK = re.compile(r"\S")
_KEYWORDS = frozenset(
    "class data default deriving foreign import infix infixl infixr instance newtype type".split()
)
_MAX_HEAD = 600
_MAX_NESTING = 100


class Binding(NamedTuple):
    path: str  # Such as `total.go` or `(Shape Item).area`.
    head: Point
    outer: Binding | None = None
    is_function: bool = True  # False for a local value: one without parameters or a do block.


class Item(NamedTuple):
    """A declaration, at the top level or in a block."""

    binding: Binding | None = None
    prefix: str = ""  # The start of the path of each binding within the declaration.
    type_name: str = ""  # The type that a `data` or `newtype` declares.
    line: int = 0  # The first line of a `data` or `newtype`.


class _Block:
    """The declarations after `let` or `where`, or those of the module."""

    def __init__(self, keyword: str, column: int, depth: int, outer: Item) -> None:
        self.keyword = keyword
        self.column = column  # Zero if the block has explicit braces.
        self.depth = depth  # The depth of brackets at which the block opened.
        self.outer = outer
        self.item = outer
        self.item_start = 0  # An offset in the code.


class LayoutScanner:
    """Scans a module's code. `items[n]` lasts from `points[n]` up to the next point."""

    def __init__(self, code: str) -> None:
        self.points: list[Point] = [(0, 0)]
        self.items = [Item()]
        self.top_level: list[Point] = []  # Where each declaration of the module itself starts.
        self._code = code
        self._blocks: list[_Block] = []
        self._depth = 0
        self._opening = "module"  # The keyword whose block starts at the next token.
        self._offset = 0
        self._awaits_item = False  # In explicit braces, after the `{` or a `;`.
        for number, line in enumerate(code.split("\n"), start=1):
            if first := NOT_BLANK.search(line):
                self._scan_line(number, line, first.start())
            self._offset += len(line) + 1

    def _scan_line(self, number: int, line: str, indent: int) -> None:
        point = number, indent + 1
        blocks = self._blocks
        if self._opening and line[indent] == "{":
            pass  # The brace opens the block.
        elif self._awaits_item:
            self._await_item(line, number, indent)
        elif self._opening and (not blocks or point[1] > blocks[-1].column):
            self._open(point)
        else:
            self._opening = ""
            closed_let = False
            while len(blocks) > 1 and blocks[-1].column > point[1]:
                closed_let = self._close(point).keyword == "let"
            if closed_let and line.startswith("in", indent):
                indent += 2
            elif blocks[-1].column >= point[1]:
                self._depth = blocks[-1].depth
                self._start_item(point)
        for token in _STRUCTURE.finditer(line, indent):
            self._scan_token(token[0], (number, token.start() + 1))
            if token[0] == ";" and not blocks[-1].column and self._depth == blocks[-1].depth:
                self._awaits_item = token.start() == indent or self._ends_item(token.start())
            if not (self._opening or self._awaits_item or token[0] == ";"):
                continue
            rest = NOT_BLANK.search(line, token.end())
            if rest is None:
                continue
            if self._awaits_item:
                self._await_item(line, number, rest.start())
            elif self._opening and rest[0] != "{":
                self._open((number, rest.start() + 1))
            elif not self._opening and self._ends_item(token.start()):
                self._start_item((number, rest.start() + 1))

    def _await_item(self, line: str, number: int, offset: int) -> None:
        if line[offset] not in ";}":
            self._awaits_item = False
            self._start_item((number, offset + 1))

    def _ends_item(self, semicolon: int) -> bool:
        """Return whether a semicolon belongs to this block, and not to a `do` or `case`."""
        block, end = self._blocks[-1], self._offset + semicolon
        if self._depth != block.depth:
            return False
        depth = 0
        for token in _STATEMENTS.finditer(self._code, block.item_start, end):
            depth += (token[0] in "([{") - (token[0] in ")]}")
            if token[0].isalpha() and not depth:
                return False
        return True

    def _scan_token(self, token: str, point: Point) -> None:
        blocks = self._blocks
        if token in "([{":
            self._depth += 1
            if token == "{" and self._opening:
                blocks.append(_Block(self._opening, 0, self._depth, self.items[-1]))
                self._opening, self._awaits_item = "", True
        elif token in ")]}":
            self._depth -= 1
            self._awaits_item = False
            while len(blocks) > 1 and blocks[-1].depth > self._depth:
                self._close(point)
        elif token in ("let", "where"):
            self._opening = token if len(blocks) < _MAX_NESTING else ""
        elif blocks[-1].keyword == "let" and blocks[-1].column and blocks[-1].depth == self._depth:
            if token == "in" or (token == "," and self._depth > blocks[-2].depth):
                self._close(point)

    def _open(self, point: Point) -> None:
        self._blocks.append(_Block(self._opening, point[1], self._depth, self.items[-1]))
        self._opening = ""
        self._start_item(point)

    def _close(self, point: Point) -> _Block:
        block = self._blocks.pop()
        self.points.append(point)
        self.items.append(block.outer)
        return block

    def _start_item(self, point: Point) -> None:
        block = self._blocks[-1]
        start = block.item_start = self._offset + point[1] - 1
        text = self._code[start : start + _MAX_HEAD]
        if len(self._blocks) == 1:
            self.top_level.append(point)
            following = re.search(rf"\n {{0,{point[1] - 1}}}\S", text)
            text = text[: following.start()] if following else text
        name = _defined_name(text)
        path = block.outer.prefix + name
        if not name:
            block.item = _declaration(text, point) if len(self._blocks) == 1 else block.outer
        elif not block.item.binding or block.item.binding.path != path:
            outer = block.outer.binding
            is_function = outer is None or not _VALUE_HEAD.match(text)
            block.item = Item(Binding(path, point, outer, is_function), path + ".")
        self.points.append(point)
        self.items.append(block.item)


def _declaration(text: str, point: Point) -> Item:
    """Return the item for a top-level declaration that is not a clause of a function."""
    if text.startswith(("instance", "deriving")):
        if instance := _INSTANCE.search(re.split(r"\bwhere\b", text)[0]):
            words = re.sub(r"\b(?:[A-Z][\w']*\.)+", "", instance[1]).split()
            return Item(prefix=f"({' '.join(words)}).")
    elif declared := _TYPE_DECLARATION.match(text):
        return Item(type_name=declared[1], line=point[0])
    elif foreign := _FOREIGN.match(text):
        return Item(Binding(foreign[1], point))
    return Item()


def _defined_name(text: str) -> str:
    """Return the function or variable that a declaration defines; empty if there is none."""
    if _PATTERN_SYNONYM.match(text):
        return ""
    if simple := _SIMPLE_HEAD.match(text):
        return "" if simple[2] == "::" or simple[1] in _KEYWORDS else simple[1]
    first, depth = "", 0
    if prefix := _PREFIX_OPERATOR.match(text):
        first = prefix[1]
    for match in _HEAD_TOKEN.finditer(text):
        token = match[0]
        if token in "([{)]}":
            depth += 1 if token in "([{" else -1
            first = first or "("
        elif depth > 0:
            continue
        elif token in ("=", "|"):
            return first if prefix or re.fullmatch(VARIABLE, first) else ""
        elif token in ("::", "∷", ";", "where") or depth < 0 or (not first and token in _KEYWORDS):
            break
        elif token.startswith("`"):
            return token[1:-1] if re.fullmatch(VARIABLE, token[1:-1]) else ""
        elif token[0].isalnum() or token[0] in "_'":
            first = first or token
        elif token == "@":
            first = "(" if text[: match.start()] == first else first
        elif not _is_strictness_mark(text, match):
            return "" if token.startswith(":") or not first else token
    return ""


def _is_strictness_mark(text: str, token: re.Match[str]) -> bool:
    before, after = text[: token.start()][-1:], text[token.end() : token.end() + 1]
    return token[0] in ("!", "~") and not before.strip() and bool(after.strip())

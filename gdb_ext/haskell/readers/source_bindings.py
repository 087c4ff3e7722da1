"""Which binding each position in a Haskell source file belongs to.

GHC names a procedure after its enclosing binding only, and records nothing for a function that it
inlined or for an instance. The source has all of that, and layout is enough to find it.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from gdb_ext.haskell.readers.source_text import code_only, is_literate, read_haskell

Point = tuple[int, int]  # Line and column.

_OPERATOR = r"[^\w\s(),;\[\]`{}\"']+"
_VARIABLE = r"[^\W\dA-Z][\w']*#*"
_MODULE_HEADER = re.compile(r"\A\s*module\b.*?\bwhere\b", re.DOTALL)
_STRUCTURE = re.compile(
    # Brackets, separators, `let`, `where` and `in`. A first class of letters makes the search fast.
    r"[()\[\]{},;lwi](?:(?<![lwi])|(?<![\w'.].)(?:(?<=l)et|(?<=w)here|(?<=i)n)(?![\w']))"
)
_HEAD_TOKEN = re.compile(rf"`[\w']+`|[\w']+#*|{_OPERATOR}|[()\[\]{{}};]")
_SIMPLE_HEAD = re.compile(rf"({_VARIABLE})[\w'\s\[\]]*?\s(=|\||::)\s")
_VALUE_HEAD = re.compile(rf"!?{_VARIABLE}\s*(?:\||=(?!\s*(?:m?do\b|\\)))")
_PREFIX_OPERATOR = re.compile(rf"\(\s*({_OPERATOR})\s*\)")
_INSTANCE = re.compile(r"instance\s+(?:(?:forall\b|∀)[^.]*\.)?(?:.*(?:=>|⇒))?(.*)", re.DOTALL)
_TYPE_DECLARATION = re.compile(r"(?:data|newtype)\s+(?:instance\s+)?(?:[^=]*(?:=>|⇒)\s*)?([\w']+)")
_FOREIGN = re.compile(rf"foreign\s+import\b[^:]*?({_VARIABLE})\s*(?:::|∷)")
_CLASS_NAME = re.compile(r"(?:[A-Z][\w']*\.)*([A-Z][\w']*)")
_NAME = re.compile(rf"[\w']+#*|{_OPERATOR}")
_PLAIN_HEAD = re.compile(rf"(?:(?:{_VARIABLE}|{_OPERATOR}(?<![=|@!~]))(?:\s+|$))+(?:=\s*)?$")
_BODY_TOKEN = re.compile(r"(?:[=|]\s+)?(?![=|]\s|let\b|m?do\b|where\b|\\)(?=\S)")
_BARE_STATEMENT = re.compile(rf"(?:[^=]*<-\s*)?((?:[A-Z][\w']*\.)*{_VARIABLE})\s*$")
_PATTERN_SYNONYM = re.compile(r"pattern\s+(?:[A-Z]|\(\s*:|[\w']+\s*[:`])")
_STATEMENTS = re.compile(r"(?<![\w'])(?:m?do|of|(?<=\\)cases?)(?![\w'])(?!\s*\{)|[()\[\]{}]")
_SIGNATURE = re.compile(r"^([\w'#, ]+?)\s*(?:::|∷)(.*(?:\n +.*)*)", re.MULTILINE)
# With these blanked, a line in explicit braces reads like one in layout style.
_AT_EDGE = re.compile(r"^ *[;{](?= )|[;{}][;} ]*$", re.MULTILINE)
_NOT_BLANK = re.compile(r"\S")
_KEYWORDS = frozenset(
    "class data default deriving foreign import infix infixl infixr instance newtype type".split()
)
_DO = re.compile(r"(?<![\w'])m?do(?![\w'])")
_NO_EFFECT = re.compile(r"let\s|[^=]*<-\s*(?:ask|asks|get|gets)\b")
_NO_CALL = re.compile(r"(?:let|pure|return|put|modify'?|tell|write\w*Ref|modify\w*Ref'?)(?![\w'])")
_MAX_HEAD_LINES = 2
_SHORTEST_COPY = 6
_MAX_HEAD = 600
_MAX_NESTING = 100


class Binding(NamedTuple):
    path: str  # Such as `total.go` or `(Shape Item).area`.
    head: Point
    outer: Binding | None = None
    is_function: bool = True  # False for a local value: one without parameters or a do block.


class Outline:
    def __init__(self, lines: list[str], literate: bool) -> None:
        code = code_only(lines, literate)
        code = _MODULE_HEADER.sub(lambda header: re.sub(r"[^\n]", " ", header[0]), code)
        self._lines = _AT_EDGE.sub(lambda found: " " * len(found[0]), code).split("\n")
        scanner = _Scanner(code)
        self._points, self._items = scanner.points, scanner.items

    def _item_at(self, point: Point) -> _Item:
        return self._items[bisect_right(self._points, point) - 1]

    def binding_at(self, point: Point) -> Binding | None:
        return self._item_at(point).binding

    def function_at(self, point: Point) -> Binding | None:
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
        line, column = point
        binding, last = self.binding_at(point), line
        if binding and binding.head == point:
            after = bisect_right(self._points, point)
            while after < len(self._points) and self._points[after][1] >= column:
                inner = self._items[after].binding
                if not inner or not (inner.path + ".").startswith(binding.path + "."):
                    break
                after += 1
            last = self._points[after][0] if after < len(self._points) else len(self._lines)
            last = max(line, last - 1) if after < len(self._points) else last
        return set(_NAME.findall("\n".join(self._lines[line - 1 : last])[column - 1 :]))

    def signature_at(self, point: Point) -> str:
        """Return the declared type of the top-level binding around a point, or nothing."""
        binding = self.binding_at(point)
        return self.signatures.get(binding.path.partition(".")[0], "") if binding else ""

    @cached_property
    def signatures(self) -> dict[str, str]:
        """The declared types of the top-level functions, but for operators."""
        return {
            name.strip(): declared
            for names, declared in _SIGNATURE.findall(self._text)
            for name in names.split(",")
        }

    def body_start(self, head: Point) -> Point | None:
        """Return where the body of the function at `head` starts.

        Return None unless that is on a later line, with no pattern match or statement before it.
        """
        line, column = head
        binding = self.binding_at(head)
        if (
            not binding
            or binding.head != head
            or not _PLAIN_HEAD.match(self._lines[line - 1], column - 1)
        ):
            return None
        following, indent = self._neighbour(line, 1)
        first = _BODY_TOKEN.match(self._lines[following - 1], indent) if indent >= column else None
        return (following, first.end() + 1) if first else None

    def first_statement(self, head: Point) -> Point | None:
        """Return where the do block that is a function's body starts, if it has one."""
        line = head[0]
        for _ in range(_MAX_HEAD_LINES):
            if 0 < line <= len(self._lines) and (opening := _DO.search(self._lines[line - 1])):
                if self.function_at((line, opening.start() + 1)) != self.function_at(head):
                    return None
                if rest := _NOT_BLANK.search(self._lines[line - 1], opening.end()):
                    return line, rest.start() + 1
                line, indent = self._neighbour(line, 1)
                return (line, indent + 1) if line else None
            line = self._neighbour(line, 1)[0] if line else 0
        return None

    def first_effect(self, head: Point) -> int:
        """Return the line of a function's first statement that may have an effect, or zero."""
        line, column = self.first_statement(head) or (0, 0)
        while line and _NO_EFFECT.match(self._lines[line - 1], column - 1):
            line = self._neighbour(line, 1, column - 1)[0]
        return line

    def is_in_effect(self, point: Point) -> bool:
        """Return whether a point is in a statement of a do block that may call something."""
        function = self.function_at(point)
        if function is None or function != self.binding_at(point) or point[0] == function.head[0]:
            return False
        text = self._lines[point[0] - 1].lstrip() if point[0] <= len(self._lines) else "let "
        return bool(self.first_effect(function.head)) and not _NO_CALL.match(text)

    def copies_of(self, point: Point) -> list[Point]:
        """Return the other places that have the same text as the expression at a point."""
        line, column = point
        text = _expression("".join(self._lines[line - 1 : line])[column - 1 :])
        if len(text) < _SHORTEST_COPY:
            return []
        found = (each.start() for each in re.finditer(re.escape(text), self._text))
        lines = ((bisect_right(self._line_offsets, offset), offset) for offset in found)
        points = [(number, at - self._line_offsets[number - 1] + 1) for number, at in lines]
        return [
            (number, start)
            for number, start in points
            if number != line and _expression(self._lines[number - 1][start - 1 :]) == text
        ]

    def word_at(self, point: Point) -> str:
        found = _NAME.match("".join(self._lines[point[0] - 1 : point[0]]), point[1] - 1)
        return found[0] if found else ""

    def count_uses(self, name: str) -> int:
        """Return how often a name occurs, other than at the start of its signature or a clause."""
        return self.words[name] - self._first_words[name]

    @cached_property
    def _first_words(self) -> Counter[str]:
        return Counter(map(self.word_at, set(self._points[1:])))

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(_NAME.findall(self._text))

    @cached_property
    def _text(self) -> str:
        return "\n".join(self._lines)

    @cached_property
    def _line_offsets(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self._lines), initial=0))

    def _neighbour(self, line: int, direction: int, widest: int = 1 << 30) -> Point:
        """Return the nearest line of code with an indent of at most `widest`, and that indent."""
        line += direction
        while 0 < line <= len(self._lines):
            text = self._lines[line - 1]
            if text.strip() and (indent := len(text) - len(text.lstrip())) <= widest:
                return line, indent
            line += direction
        return 0, -1

    def _indent(self, line: int) -> int:
        return self._neighbour(line - 1, 1)[1]

    def is_last_statement(self, line: int) -> bool:
        following, indent = self._neighbour(line, 1, self._indent(line))
        return indent < self._indent(line) or self._lines[following - 1].startswith("where", indent)

    def bare_statement_before(self, line: int) -> Point | None:
        """Return the action of the statement before a line, if that is just a variable."""
        own = self._indent(line)
        while True:
            after, (line, indent) = line, self._neighbour(line, -1, own)
            if indent != own:
                return None
            if not self._lines[line - 1].startswith("let ", indent):
                bare = _BARE_STATEMENT.match(self._lines[line - 1], indent)
                return (
                    (line, bare.start(1) + 1)
                    if bare and self._neighbour(line, 1)[0] == after
                    else None
                )

    def derived_instance_at(self, point: Point) -> str:
        """Return the label of the instance that the class named at `point` derives, if it does."""
        item = self._item_at(point)
        if not item.type_name:
            return item.prefix.removesuffix(".")
        line, column = point
        if line > len(self._lines):
            return ""
        name = _CLASS_NAME.match(self._lines[line - 1], column - 1)
        before = [*self._lines[item.line - 1 : line - 1], self._lines[line - 1][: column - 1]]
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


def read_outline(path: str) -> Outline | None:
    lines = read_haskell(path)
    return Outline(lines, is_literate(path)) if lines else None


class _Item(NamedTuple):
    """A declaration."""

    binding: Binding | None = None
    prefix: str = ""  # What the paths of the bindings within it start with.
    type_name: str = ""
    line: int = 0


class _Block:
    """The declarations after `let` or `where`, or those of the module."""

    def __init__(self, keyword: str, column: int, depth: int, outer: _Item) -> None:
        self.keyword = keyword
        self.column = column  # Zero if it has explicit braces.
        self.depth = depth  # The depth of brackets at which the block opened.
        self.outer = outer
        self.item = outer
        self.item_start = 0  # An offset in the code.


class _Scanner:
    def __init__(self, code: str) -> None:
        self.points: list[Point] = [(0, 0)]
        self.items = [_Item()]
        self._code = code
        self._blocks: list[_Block] = []
        self._depth = 0
        self._opening = "module"  # The keyword whose block starts at the next token.
        self._offset = 0
        self._awaits_item = False  # In explicit braces, after the `{` or a `;`.
        for number, line in enumerate(code.split("\n"), start=1):
            if first := _NOT_BLANK.search(line):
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
            if (self._opening or self._awaits_item or token[0] == ";") and (
                rest := _NOT_BLANK.search(line, token.end())
            ):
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
            following = re.search(rf"\n {{0,{point[1] - 1}}}\S", text)
            text = text[: following.start()] if following else text
        name = _defined_name(text)
        path = block.outer.prefix + name
        if not name:
            block.item = _declaration(text, point) if len(self._blocks) == 1 else block.outer
        elif not block.item.binding or block.item.binding.path != path:
            outer = block.outer.binding
            is_function = outer is None or not _VALUE_HEAD.match(text)
            block.item = _Item(Binding(path, point, outer, is_function), path + ".")
        self.points.append(point)
        self.items.append(block.item)


def _declaration(text: str, point: Point) -> _Item:
    if text.startswith(("instance", "deriving")):
        if instance := _INSTANCE.search(re.split(r"\bwhere\b", text)[0]):
            words = re.sub(r"\b(?:[A-Z][\w']*\.)+", "", instance[1]).split()
            return _Item(prefix=f"({' '.join(words)}).")
    elif declared := _TYPE_DECLARATION.match(text):
        return _Item(type_name=declared[1], line=point[0])
    elif foreign := _FOREIGN.match(text):
        return _Item(Binding(foreign[1], point))
    return _Item()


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
            return first if prefix or re.fullmatch(_VARIABLE, first) else ""
        elif token in ("::", "∷", ";", "where") or depth < 0 or (not first and token in _KEYWORDS):
            break
        elif token.startswith("`"):
            return token[1:-1] if re.fullmatch(_VARIABLE, token[1:-1]) else ""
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

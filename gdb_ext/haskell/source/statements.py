"""What the layout of Haskell source says about the statements of do blocks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, cached_property

from gdb_ext.haskell.source.layout import VARIABLE, Point

DO = re.compile(r"(?<![\w'])m?do(?![\w'])")
_PATTERN = re.compile(r"\s*(?:[^=]*<-\s*)?")
_BARE_STATEMENT = re.compile(rf"(?:[^=]*<-\s*)?((?:[A-Z][\w']*\.)*{VARIABLE})\s*$")
_BIND_BEFORE = re.compile(r"(?:>>=?|\*>|<\*>?|>=>|<&>|\bfmap|\bliftM\d?)[\s(]*$")
_BIND_AFTER = re.compile(r"<\$!?>|=<<")
# Library functions that keep one argument on the stack while they run an action.
_COMBINATOR = re.compile(
    r"\b(?:forM|mapM|for|traverse|foldM|zipWithM|catchE|catchError|withExceptT)_?(?![\w'])"
)
_RESULT_OPENING = re.compile(r"(?<!\S)(?:=|->|then|else|in)(?!\S)")
_LAZY_RETURN = re.compile(r"(?:return|pure)\b(?!.*(?:\$!|>>|<\*|\*>|`)).*")
_RETURN_BEFORE = re.compile(r"\b(?:return|pure)[\s($]*$")
_CONTINUING = re.compile(r"\s*(?:[.,$<>+:&*`)\]}]|in\b)")
_UNFINISHED = re.compile(r"(?:[.,$<>+:&*`=]|\b(?:do|of|in))\s*$")


class Statements:
    def __init__(self, lines: Sequence[str]) -> None:
        """Read lines of code, in which comments and strings are blank."""
        self._lines = lines
        # The indexer asks these about one line for each closure and block on it.
        self.is_followed = cache(self._is_followed)
        self.follows_action = cache(self._follows_action)

    @cached_property
    def _indents(self) -> list[int]:
        """The indent of each line; -1 if it is blank."""
        return [len(text) - len(text.lstrip()) if text.strip() else -1 for text in self._lines]

    def _text(self, line: int) -> str:
        if 0 < line <= len(self._lines):
            return self._lines[line - 1]
        return ""

    def neighbour(self, line: int, direction: int, widest: int = 1 << 30) -> tuple[int, int]:
        """Return the nearest line of code with an indent of at most `widest`, and that indent.

        `direction` is 1 to search down and -1 to search up. Return (0, -1) if there is none.
        """
        line, indents = line + direction, self._indents
        while 0 < line <= len(indents):
            if 0 <= indents[line - 1] <= widest:
                return line, indents[line - 1]
            line += direction
        return 0, -1

    def indent(self, line: int) -> int:
        """Return the indent of a line or, if the line is blank, of the next line of code."""
        return self.neighbour(line - 1, 1)[1]

    def encloses(self, outer: int, inner: int) -> bool:
        """Return whether line `inner` is line `outer`, or is in the block indented under it."""
        if inner <= outer:
            return inner == outer
        following, _ = self.neighbour(outer, 1, self.indent(outer))
        return not following or inner < following

    def is_later_statement(self, point: Point) -> bool:
        """Return whether a point starts a statement of a do block, other than its first."""
        line, column = point
        if not _PATTERN.fullmatch(self._text(line)[: column - 1]):
            return False
        indent = self.indent(line)
        opening, _ = self.neighbour(line, -1, indent - 1)
        keywords = list(DO.finditer(self._text(opening)))
        if not keywords:
            return False
        starts_on_that_line = bool(self._text(opening)[keywords[-1].end() :].strip())
        return starts_on_that_line or self.neighbour(line, -1, indent)[1] == indent

    def is_last_statement(self, line: int) -> bool:
        indent = self.indent(line)
        following, next_indent = self.neighbour(line, 1, indent)
        return next_indent < indent or self._lines[following - 1].startswith("where", next_indent)

    def bare_statement_before(self, line: int) -> Point | None:
        """Return the action of the statement before a line, if that is just a variable."""
        indent = self.indent(line)
        while True:
            previous, previous_indent = self.neighbour(line, -1, indent)
            if previous_indent != indent:
                return None
            if not self._lines[previous - 1].startswith("let ", indent):
                break
            line = previous
        bare = _BARE_STATEMENT.match(self._lines[previous - 1], indent)
        if bare and self.neighbour(previous, 1)[0] == line:
            return previous, bare.start(1) + 1
        return None

    def _is_followed(self, line: int, head: int) -> bool:
        """Return whether another statement follows the one that a line is in.

        Look only within the function that starts on the line `head`.
        """
        while line > head:
            indent = self.indent(line)
            following, next_indent = self.neighbour(line, 1, indent)
            if next_indent == indent and self.is_later_statement((following, indent + 1)):
                return not self._text(following).startswith("where", indent)
            line, _ = self.neighbour(line, -1, indent - 1)
        return False

    def is_whole(self, line: int) -> bool:
        """Return whether no expression that starts on a line goes on to the next."""
        following, indent = self.neighbour(line, 1)
        text = self._text(following)
        if text.startswith("where", indent):
            return True
        is_continued = _CONTINUING.match(text) or _UNFINISHED.search(self._text(line))
        return indent <= self.indent(line) and not is_continued

    def is_in_result(self, point: Point) -> bool:
        """Return whether a point starts a clause's or a branch's result, or is in a short one."""
        line, column = point
        before = self._text(line)[: column - 1]
        if not before.strip():
            before = self._text(self.neighbour(line, -1)[0])
        elif _RESULT_OPENING.search(before) and self.is_whole(line):
            return True
        return any(
            not before[opening.end() :].strip(" (") for opening in _RESULT_OPENING.finditer(before)
        )

    def is_returned(self, point: Point) -> bool:
        """Return whether a point starts a `return` or `pure`, or the argument of one."""
        line, column = point
        before, after = self._text(line)[: column - 1], self._text(line)[column - 1 :]
        return bool(_RETURN_BEFORE.search(before) or _LAZY_RETURN.fullmatch(after))

    def only_returns(self, point: Point) -> bool:
        """Return whether all of a clause or branch is a `return` or `pure` that forces nothing."""
        line, column = point
        before, after = self._text(line)[: column - 1], self._text(line)[column - 1 :]
        is_result = before.rstrip().endswith((" =", "->")) and self.is_whole(line)
        return is_result and _LAZY_RETURN.fullmatch(after) is not None

    def statement_after(self, point: Point) -> Point | None:
        """Return the statement, other than a `let`, after the one whose action is at a point."""
        line, column = point
        if not _PATTERN.fullmatch(self._text(line)[: column - 1]):
            return None
        indent = self.indent(line)
        while True:
            line, next_indent = self.neighbour(line, 1, indent)
            if next_indent != indent or not self.is_later_statement((line, indent + 1)):
                return None
            if not self._text(line).startswith("let ", indent):
                return None if self._text(line).startswith("where", indent) else (line, indent + 1)

    def _follows_action(self, point: Point) -> bool:
        """Return whether the expression at a point is given the result of an action beside it."""
        line, column = point
        before, after = self._text(line)[: column - 1], self._text(line)[column - 1 :]
        if _COMBINATOR.search(before) or _BIND_AFTER.search(after):
            return True
        if not before.strip(" ("):
            before = self._text(self.neighbour(line, -1)[0])
        return bool(_BIND_BEFORE.search(before)) or self.is_later_statement(point)

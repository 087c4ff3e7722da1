"""MLton's source names, and the nestings of them that its code can be in.

The compiler describes a piece of code by a sequence of sources, outermost first: the functions that
were inlined into one another and, with `-profile-branch true`, the branches taken in each. A
*nest* is a node in the tree of all prefixes of these sequences. Its number is ours, and is not an
index in MLton's `sourceSeqs`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

TOP_LEVEL = "<main>"
UNNAMED = "<SML code>"
LIBRARY_PREFIX = "$(SML_LIB)/"
NOWHERE = 0  # The empty nest.

# `name<TAB>file: line` where there is a profile, and `name file line.column` where there is not.
_WITH_TAB = re.compile(r"(.*)\t(.*): (\d{1,9})()", re.DOTALL)
_WITH_SPACE = re.compile(r"(\S*?<[a-z]+ .*>|\S+) (.*) (\d{1,9})\.(\d{1,9})", re.DOTALL)
_PART = re.compile(r"(?:^|\.)<([a-z]+)[ >].*", re.DOTALL)
_FUNCTOR_RESULT = re.compile(r"(?<![^.])_res_")
_SERIAL = re.compile(r"_\d+$")
# The compiler's own names for a function without one, and for the top level.
_MADE_UP = ("x", "main", "initGlobals")
_OPENS_CLAUSES = re.compile(r"\b(handle|of|fn|fun|then|else)\b")
_MAX_LINES = 40  # How far above a branch the keyword that opens its clauses is sought.


class SourceFunction(NamedTuple):
    function: str
    file: str = ""
    line: int = 0
    column: int = 0
    part: str = ""  # "case", "val" or "raise" for a place within the function; empty at its start.

    @property
    def is_part(self) -> bool:
        return bool(self.part)

    @property
    def is_users(self) -> bool:
        return bool(self.file) and not self.file.startswith(LIBRARY_PREFIX)


def parse_source(text: str) -> SourceFunction | None:
    """Parse a source name.

    Return None for the collector and C functions, which have real frames.
    """
    match = _WITH_TAB.fullmatch(text) or _WITH_SPACE.fullmatch(text)
    if match is None:
        return SourceFunction(TOP_LEVEL) if text == TOP_LEVEL else None
    name = _FUNCTOR_RESULT.sub("", match[1]) if "_res_" in text else match[1]
    part = _PART.search(name)
    function = (name[: part.start()] if part else name) or TOP_LEVEL
    return SourceFunction(
        function, match[2], int(match[3]), int(match[4] or 0), part[1] if part else ""
    )


def name_in_symbol(symbol: str) -> str:
    """Return `descend` for `descend_2`.

    A name that the compiler may have made up is left as it is.
    """
    name = _SERIAL.sub("", symbol)
    return symbol if name in _MADE_UP or not name else name


def could_be_symbol_of(symbol: str, source: SourceFunction) -> bool:
    """Return whether the native generator may have given a function this symbol."""
    name, unqualified = _SERIAL.sub("", symbol), source.function.rpartition(".")[2]
    if unqualified == "fn" or source.function == TOP_LEVEL:
        return name in _MADE_UP
    # Symbols spell a prime as P, and operators with letters.
    return name == unqualified.replace("'", "P") or not unqualified[:1].isalpha()


def is_handler(lines: Sequence[str], line: int) -> bool:
    """Return whether the branch whose body starts on a line is a clause of `handle`.

    MLton names those like the branches of `case` and `if`, so only the source text tells.
    """
    before = list(lines[max(line - _MAX_LINES, 0) : line])
    if before and "=>" not in before[-1]:
        before.pop()  # The pattern is on the line above.
    if not before or "=>" not in before[-1]:
        return False
    before[-1] = before[-1].rpartition("=>")[0]
    return _OPENS_CLAUSES.findall("\n".join(before))[-1:] == ["handle"]


class Nests:
    """The tree of nests. Each list is indexed by a nest's number."""

    def __init__(self, sources: Sequence[SourceFunction | None]) -> None:
        self.parents = [NOWHERE]
        self.sources = [SourceFunction(UNNAMED)]
        self.functions = [NOWHERE]  # The nest at which each nest's innermost function starts.
        self._all_sources = sources
        self._children: dict[tuple[int, int], int] = {}

    def add(self, sequence: Iterable[int]) -> int:
        """Add a sequence of indices in `sources`, and return its nest."""
        nest = NOWHERE
        for number in sequence:
            source = self._all_sources[number]
            if source is None:
                continue
            if (nest, number) not in self._children:
                child = self._children[nest, number] = len(self.parents)
                is_within = source.is_part and source.function == self.sources[nest].function
                self.parents.append(nest)
                self.sources.append(source)
                self.functions.append(self.functions[nest] if is_within else child)
            nest = self._children[nest, number]
        return nest

    def common(self, first: int, second: int) -> int:
        return common_nest(self.parents, first, second)

    def caller(self, nest: int) -> int:
        """Return the nest into which the innermost function of a nest was inlined."""
        return self.parents[self.functions[nest]]

    def outermost(self, nest: int) -> int:
        while self.parents[nest]:
            nest = self.parents[nest]
        return nest

    def entered(self, before: int, after: int) -> list[int]:
        """Return the nests that begin on the way from one to another, outermost first."""
        kept, nests = self.common(before, after), []
        while after != kept:
            nests.append(after)
            after = self.parents[after]
        return nests[::-1]

    def starts_line(self, nest: int) -> bool:
        """Return False for a branch on a line that its function has reached already."""
        line, function = self.sources[nest].line, self.functions[nest]
        while nest != function:
            nest = self.parents[nest]
            if self.sources[nest].line == line:
                return False
        return bool(line)


def common_nest(parents: Sequence[int], first: int, second: int) -> int:
    """Return the longest prefix of two nests. A nest's number is greater than its parent's."""
    while first != second:
        if first > second:
            first = parents[first]
        else:
            second = parents[second]
    return first

"""Which variables are in scope at a source position."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from gdb_ext.haskell.readers.debug_fun import SourceVariable, Span
from gdb_ext.haskell.source.layout import Point
from gdb_ext.index.schema import Location

_MAX_LINES = 1 << 20


class Scopes:
    def __init__(self, variables: Sequence[SourceVariable]) -> None:
        self._variables = variables
        self._on_line: dict[tuple[str, int], list[int]] = defaultdict(list)
        # The outermost come first, and so the last of any namesakes shadows the others.
        for number in sorted(range(len(variables)), key=lambda n: _nesting(variables[n].scope)):
            first, _, last, _ = variables[number].scope
            for line in range(first, min(last + 1, first + _MAX_LINES)):
                self._on_line[variables[number].file, line].append(number)

    def at(self, location: Location, held: Iterable[int]) -> list[list[int]]:
        """Return the arguments, and then the variables of each scope, from the outermost.

        `held` has the variables that the code has a place for.
        """
        variables, point = self._variables, (location.line, location.column)
        on_line = self._on_line.get((location.file.name, location.line), ())
        visible = [number for number in on_line if _has(variables[number].scope, point)]
        visible += self._bound_since(location, held, {variables[number].name for number in visible})
        spans = (
            span
            for number in visible
            for span in (variables[number].binding, variables[number].function)
            if span and _has(span, point)
        )
        function = max(spans, key=_nesting, default=None)
        arguments = [
            number
            for number in visible
            if variables[number].is_parameter and variables[number].function == function
        ]
        innermost = {variables[number].name: number for number in visible}
        others = (n for n in visible if innermost[variables[n].name] == n and n not in arguments)
        nested = groupby(others, key=lambda number: variables[number].scope)
        return [sorted(arguments), *(list(numbers) for _, numbers in nested)]

    def _bound_since(self, location: Location, held: Iterable[int], taken: set[str]) -> list[int]:
        """Return the variables of the same function that the code has, but a later position binds.

        Code often has the position of its function's head, or of an earlier statement.
        """
        point, later = (location.line, location.column), []
        for number in held:
            name, _, file, scope, is_parameter, _, function = self._variables[number]
            if file == location.file.name and name not in taken and _has(function, point):
                if point == function[:2] or (scope[:2] > point and not is_parameter):
                    later.append(number)
        times = Counter(self._variables[number].name for number in later)
        return [number for number in later if times[self._variables[number].name] == 1]


def _has(span: Span, point: Point) -> bool:
    return span[:2] <= point < span[2:]


def _nesting(span: Span) -> Span:
    return span[0], span[1], -span[2], -span[3]

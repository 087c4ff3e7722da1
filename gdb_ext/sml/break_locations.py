"""Finds what a user means by a function or a line, among the places that a build can stop at."""

from __future__ import annotations

from collections.abc import Sequence

from gdb_ext.errors import InspectError
from gdb_ext.index.part import IndexPart
from gdb_ext.index.schema import FOR_BREAK
from gdb_ext.sml.doctor import BEST_FLAGS
from gdb_ext.sml.index_schema import RAISE_TARGET, facts_of
from gdb_ext.text import printable

_MAX_SUGGESTED = 8


def _matching(names: set[str], wanted: str) -> list[str]:
    """Return the name itself if it exists, or else the names that end with it."""
    if wanted in names:
        return [wanted]
    return sorted(name for name in names if name.endswith(f".{wanted}"))


class Locations:
    def __init__(self, indexes: Sequence[IndexPart]) -> None:
        self._indexes = indexes
        self._facts = [facts_of(index) for index in indexes]

    def function(self, name: str) -> str:
        """Return the full name of the one function that a name can mean, or raise."""
        targets = {target for index in self._indexes for _, target in index.targets()}
        matches = _matching(targets - {RAISE_TARGET}, name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            listed = ", ".join(map(printable, matches[:_MAX_SUGGESTED]))
            more = ", ..." if len(matches) > _MAX_SUGGESTED else ""
            raise InspectError(f'"{name}" could be {listed}{more}.')
        if all(facts["has_marks"] for facts in self._facts):
            raise InspectError(
                f'No SML function "{name}" has code; it may have been optimised away.'
            )
        if _matching({inlined for facts in self._facts for inlined in facts["inlined"]}, name):
            reason = f'This build does not mark every start of "{name}"'
        else:
            reason = f'This build has no symbol for "{name}"'
        raise InspectError(f"{reason}; build with {BEST_FLAGS}.")

    def require_line(self, file: str, line: int) -> None:
        """Raise unless a line can be stopped at.

        gdb would move on to a later line, most likely in another function.
        """
        lines = self._lines_in(file)
        if line in lines:
            return
        is_best = all(facts["has_marks"] and facts["has_branches"] for facts in self._facts)
        advice = "" if is_best else f"; for more, build with {BEST_FLAGS}"
        if not lines:
            raise InspectError(f"No SML line in {file} can be stopped at{advice}.")
        above = sorted(number for number in lines if number < line)[-1:]
        below = sorted(number for number in lines if number > line)[:1]
        nearest = " or ".join(map(str, above + below))
        raise InspectError(
            f"No function or branch starts at {file}:{line}; try line {nearest}{advice}."
        )

    def _lines_in(self, file: str) -> set[int]:
        lines = set()
        for index in self._indexes:
            for packed, purpose in zip(index.stop_positions, index.stop_purposes, strict=True):
                location = index.location(packed) if purpose & FOR_BREAK else None
                if location and f"/{location.file.path}".endswith(f"/{file}"):
                    lines.add(location.line)
        return lines

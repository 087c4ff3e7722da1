"""Finds what a user means by a function or a line, among the places that a build can stop at."""

from __future__ import annotations

from collections.abc import Sequence

from gdb_ext.errors import InspectError
from gdb_ext.index.reader import FOR_BREAK, Index
from gdb_ext.sml.doctor import BEST_FLAGS
from gdb_ext.text import printable

_MAX_SUGGESTED = 8


def _matching(names: set[str], wanted: str) -> list[str]:
    """The name itself, or else those that it is the end of."""
    return [wanted] if wanted in names else sorted(n for n in names if n.endswith(f".{wanted}"))


def find_function(indexes: Sequence[Index], wanted: str) -> str:
    found = _matching({name for index in indexes for _, name in index.targets()}, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        listed = ", ".join(map(printable, found[:_MAX_SUGGESTED]))
        raise InspectError(
            f'"{wanted}" could be {listed}{", ..." * (len(found) > _MAX_SUGGESTED)}.'
        )
    if all(index.facts["has_marks"] for index in indexes):
        raise InspectError(f'No SML function "{wanted}" has code; it may have been optimised away.')
    if _matching({name for index in indexes for name in index.facts["inlined"]}, wanted):
        reason = f'This build does not mark every start of "{wanted}"'
    else:
        reason = f'This build has no symbol for "{wanted}"'
    raise InspectError(f"{reason}; build with {BEST_FLAGS}.")


def require_line(indexes: Sequence[Index], file: str, line: int) -> None:
    """gdb would move on to a later line, which is most likely in another function."""
    lines = set()
    for index in indexes:
        for packed, purpose in zip(index.stop_positions, index.stop_purposes, strict=True):
            location = index.location(packed)
            if location and purpose & FOR_BREAK and f"/{location.file.path}".endswith(f"/{file}"):
                lines.add(location.line)
    if line in lines:
        return
    facts = [index.facts for index in indexes]
    is_best = all(each["has_marks"] and each["has_branches"] for each in facts)
    advice = "" if is_best else f"; for more, build with {BEST_FLAGS}"
    if not lines:
        raise InspectError(f"No SML line in {file} can be stopped at{advice}.")
    above = sorted(each for each in lines if each < line)[-1:]
    below = sorted(each for each in lines if each > line)[:1]
    nearest = " or ".join(map(str, above + below))
    raise InspectError(
        f"No function or branch starts at {file}:{line}; try line {nearest}{advice}."
    )

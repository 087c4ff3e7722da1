"""Finds where a line of a source file is after an edit."""

from difflib import SequenceMatcher

_MAX_CONTEXT = 6  # The lines that are compared to tell equal ones apart.


def new_line(before: list[str], after: list[str], line: int) -> int | None:
    """Return the number that a line has after an edit; None if it is gone."""
    old, new = [text.strip() for text in before], [text.strip() for text in after]
    index = line - 1
    # A diff cannot follow a block that has moved past others, but its text can.
    for width in range(1, min(line, _MAX_CONTEXT) + 1):
        context = old[line - width : line]
        if len(_ends_of(context, old)) == 1 and len(ends := _ends_of(context, new)) == 1:
            return ends[0]
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if not start <= index < end:
            continue
        if kind == "equal":
            return first + index - start + 1
        if kind == "delete":
            return None
        nearest_first = sorted(range(first, last), key=lambda at: abs(at - first - index + start))
        return 1 + max(nearest_first, key=lambda at: _likeness(old[index], new[at]))
    return line


def _ends_of(block: list[str], lines: list[str]) -> list[int]:
    ends = range(len(block), len(lines) + 1)
    return [end for end in ends if lines[end - len(block) : end] == block]


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()

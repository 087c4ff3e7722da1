"""Finds where a line of a source file is after an edit."""

from difflib import SequenceMatcher


def new_line(before: list[str], after: list[str], line: int) -> int | None:
    """Return the number that a line has after an edit; None if it is gone."""
    old, new = [text.strip() for text in before], [text.strip() for text in after]
    index = line - 1
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if not start <= index < end:
            continue
        if kind == "equal":
            return first + index - start + 1
        if old.count(old[index]) == new.count(old[index]) == 1:  # It was moved past others.
            return new.index(old[index]) + 1
        if kind == "delete":
            return None
        nearest_first = sorted(range(first, last), key=lambda at: abs(at - first - index + start))
        return 1 + max(nearest_first, key=lambda at: _likeness(old[index], new[at]))
    return line


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()

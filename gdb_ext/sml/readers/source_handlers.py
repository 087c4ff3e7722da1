"""Tells the branches of `handle` from those of `case` and `if`, which MLton names alike."""

from __future__ import annotations

import re
from collections.abc import Sequence

_OPENS_CLAUSES = re.compile(r"\b(handle|of|fn|fun|then|else)\b")
_MAX_LINES = 40


def is_handler(lines: Sequence[str], line: int) -> bool:
    """Return whether the branch whose body starts on a line is a clause of `handle`."""
    before = list(lines[max(line - _MAX_LINES, 0) : line])
    if before and "=>" not in before[-1]:
        before.pop()  # The pattern is on the line above.
    if not before or "=>" not in before[-1]:
        return False
    before[-1] = before[-1].rpartition("=>")[0]
    return _OPENS_CLAUSES.findall("\n".join(before))[-1:] == ["handle"]

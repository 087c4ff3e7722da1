"""What `fun-debug` has built, and how to run it. `fun-debug --json` prints these fields."""

from __future__ import annotations

from typing import NamedTuple

SEVERAL_TARGETS = 2  # The exit status when the user has to choose.


class Launch(NamedTuple):
    program: str
    arguments: list[str]
    directory: str
    environment: dict[str, str]  # What is added to the user's own.
    kind: str  # exe, test, bench, file or call
    target: str
    start: str = ""  # For a call, the location of its expression.

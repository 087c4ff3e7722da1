"""Reports on work that turns out to take more than a second."""

import time
from collections.abc import Callable

_FIRST_AFTER, _THEN_EVERY = 1.0, 2.0


class Progress:
    def __init__(self, activity: str, say: Callable[[str], None]) -> None:
        self._activity = activity
        self._say = say
        self._due = time.monotonic() + _FIRST_AFTER

    def __call__(self, fraction: float) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _THEN_EVERY
            self._say(f"{self._activity}: {fraction:.0%}")

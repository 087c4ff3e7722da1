"""Reports progress on work that turns out to take more than a second, on a terminal only."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

# These are in seconds.
_FIRST_AFTER, _THEN_EVERY = 1.0, 2.0
_REDRAW_EVERY, _NEW_LINE_EVERY = 1.0, 10.0
_NEVER = float("inf")


def is_watched() -> bool:
    """Return whether standard error is a terminal. Within gdb, `sys.stderr` cannot tell."""
    return os.isatty(2)


class Progress:
    """A callback that takes the fraction of the work that is done, and now and then reports it."""

    def __init__(self, activity: str, say: Callable[[str], None]) -> None:
        self._activity = activity
        self._say = say
        self._due = time.monotonic() + _FIRST_AFTER if is_watched() else _NEVER

    def __call__(self, fraction: float) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _THEN_EVERY
            self._say(f"{self._activity}: {fraction:.0%}")


@contextlib.contextmanager
def announced(activity: str, say: Callable[[str], object]) -> Iterator[None]:
    """Report the elapsed time now and then, for work that cannot tell how far it has come."""
    if not is_watched():
        yield
        return
    start, is_done = time.monotonic(), threading.Event()

    def speak() -> None:
        while not is_done.wait(max(_THEN_EVERY, (time.monotonic() - start) / 2)):
            say(f"{activity}: {time.monotonic() - start:.0f} s so far")

    speaker = threading.Thread(target=speak, daemon=True)
    speaker.start()
    try:
        yield
    finally:
        is_done.set()
        speaker.join()


class Meter:
    """Counts samples in one redrawn line, or in new lines if the program shares the terminal."""

    def __init__(self, say: Callable[[str], None], is_wanted: bool, shares_terminal: bool) -> None:
        self._say = say
        # Redrawing would erase what the program has written on the same line.
        self._redraws = not shares_terminal
        self._due = _REDRAW_EVERY if is_wanted and is_watched() else _NEVER
        self._is_drawn = False

    def show(self, samples: int, seconds: float) -> None:
        if seconds < self._due:
            return
        self._due += _REDRAW_EVERY if self._redraws else _NEW_LINE_EVERY
        text = f"{samples:,} samples in {seconds:.0f} s; Ctrl-C stops and keeps them"
        if self._redraws:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_drawn = True
        else:
            self._say(text)

    def clear(self) -> None:
        if self._is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

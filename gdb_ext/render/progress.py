"""Reports progress on work that turns out to take more than a second."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

_FIRST_AFTER, _THEN_EVERY = 1.0, 2.0
_TERMINAL_EVERY, _LOG_EVERY = 1.0, 10.0


class Progress:
    def __init__(self, activity: str, say: Callable[[str], None]) -> None:
        self._activity = activity
        self._say = say
        self._due = time.monotonic() + _FIRST_AFTER

    def __call__(self, fraction: float) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _THEN_EVERY
            self._say(f"{self._activity}: {fraction:.0%}")


@contextlib.contextmanager
def announced(activity: str, say: Callable[[str], object]) -> Iterator[None]:
    """Say now and then that work is going on, which cannot tell how far it has come."""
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
    """Counts samples: in one redrawn line on a terminal, and elsewhere in a line now and then."""

    def __init__(self, say: Callable[[str], None], is_wanted: bool, shares_terminal: bool) -> None:
        self._say = say
        # Redrawing would erase what the program has written on the same line.
        self._redraws = sys.stderr.isatty() and not shares_terminal
        self._due = _TERMINAL_EVERY if is_wanted else float("inf")
        self._is_drawn = False

    def show(self, samples: int, seconds: float) -> None:
        if seconds < self._due:
            return
        self._due += _TERMINAL_EVERY if self._redraws else _LOG_EVERY
        text = f"{samples:,} samples in {seconds:.0f} s; Ctrl-C stops and keeps them"
        if self._redraws:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_drawn = True
        else:
            self._say(text)

    def clear(self) -> None:
        if self._is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

"""Folds the repeats in a backtrace, so that deep recursion takes a few lines."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

MAX_CYCLE = 64  # The most frames in a cycle that is folded.
# A fold must occur this many times, and hide this many frames.
_MIN_TIMES = 3
_MIN_HIDDEN = 3
_MOST_COMPARED = 4096  # Frames are compared in slices, which are copies, of about this size.
# A window of frames is spelt with one letter for each distinct frame, and searched for repeats.
_WINDOW = 4 * MAX_CYCLE
_LETTERS = [chr(number) for number in range(_WINDOW)]


class Fold(NamedTuple):
    """`length` frames from `start`, which occur `times` times in a row."""

    start: int
    length: int
    times: int

    @property
    def end(self) -> int:
        return self.start + self.length * self.times


def fold(frames: Sequence[Hashable], start: int = 0) -> Iterator[Fold]:
    """Yield folds that cover the frames from `start`. A lone frame has `times` 1."""
    for first, after, cycle in repeats(frames, start):
        yield from (Fold(number, 1, 1) for number in range(first, after))
        if cycle:
            yield cycle


def repeats(frames: Sequence[Hashable], start: int = 0) -> Iterator[tuple[int, int, Fold | None]]:
    """Yield the bounds of each run of lone frames, and the repeat that follows it, if one does."""
    while start < len(frames):
        # A pattern finds the next candidate much faster than `_cycle_at` can rule out each frame.
        window = frames[start : start + _WINDOW]
        longest = min(max(len(window) // _MIN_TIMES, 2), MAX_CYCLE)
        candidate = _thrice(longest).search(window if isinstance(window, str) else _spelt(window))
        is_last = start + _WINDOW >= len(frames)
        # A repeat that starts later in the window may run past its end, and be missed.
        certain = len(window) if is_last else _WINDOW - _MIN_TIMES * MAX_CYCLE
        after = start + min(candidate.start(), certain) if candidate else start + certain
        cycle = _cycle_at(frames, after) if after < len(frames) else None
        if cycle is None:
            after = min(after + 1, len(frames))
        yield start, after, cycle
        start = cycle.end if cycle else after


@cache
def _thrice(longest: int) -> re.Pattern[str]:
    return re.compile(rf"(?s)(.)\1\1\1|(.{{2,{longest}}}?)\2\2")


def _spelt(window: Sequence[Hashable]) -> str:
    letters = dict(zip(window, _LETTERS, strict=False))
    return "".join(map(letters.__getitem__, window))


def _cycle_at(frames: Sequence[Hashable], start: int) -> Fold | None:
    """Return the fold from `start` that covers the most frames, if any is worthwhile."""
    best, first, again = None, frames[start], start
    longest = min(MAX_CYCLE, (len(frames) - start) // _MIN_TIMES)
    while True:
        try:
            again = frames.index(first, again + 1, start + longest + 1)
        except ValueError:
            return best
        length = again - start
        if best is None or best.end < again + length or length % best.length:
            cycle = Fold(start, length, _times(frames, start, length))
            is_worthwhile = cycle.times >= _MIN_TIMES and cycle.end - again >= _MIN_HIDDEN
            if is_worthwhile and (best is None or cycle.end > best.end):
                best = cycle
                if cycle.end - start > 2 * MAX_CYCLE:  # No longer cycle can differ from this one.
                    return best


def _times(frames: Sequence[Hashable], start: int, length: int) -> int:
    """Return how often a cycle repeats. It compares whole slices, to stay at C speed."""
    times, step = 1, 1
    while step:
        end = start + times * length
        size = step * length
        if step <= times and frames[end : end + size] == frames[start : start + size]:
            times += step
            if size < _MOST_COMPARED:
                step *= 2
        else:
            step //= 2
    return times

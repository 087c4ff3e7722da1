"""Folds the repeats in a backtrace, so that deep recursion takes a few lines."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

MAX_CYCLE = 64
_MIN_TIMES = 3
_MIN_HIDDEN = 3
_WINDOW = 4 * MAX_CYCLE
_MOST_COMPARED = 4096  # Frames at once, as a slice is a copy.
_LETTERS = [chr(number) for number in range(_WINDOW)]
_THRICE = re.compile(rf"(?s)(.)\1\1\1|(.{{2,{MAX_CYCLE}}}?)\2\2")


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
    for first, after, found in stretches(frames, start):
        yield from (Fold(number, 1, 1) for number in range(first, after))
        if found:
            yield found


def stretches(frames: Sequence[Hashable], start: int = 0) -> Iterator[tuple[int, int, Fold | None]]:
    """Yield the bounds of each run of lone frames, and the repeat that follows it, if one does."""
    while start < len(frames):
        # A pattern finds the next candidate much faster than `_cycle_at` can rule out each frame.
        window = frames[start : start + _WINDOW]
        letters = dict(zip(window, _LETTERS, strict=False))
        candidate = _THRICE.search("".join(map(letters.__getitem__, window)))
        is_last = start + _WINDOW >= len(frames)
        certain = len(window) if is_last else _WINDOW - _MIN_TIMES * MAX_CYCLE
        after = start + min(candidate.start(), certain) if candidate else start + certain
        found = _cycle_at(frames, after) if after < len(frames) else None
        if found is None:
            after = min(after + 1, len(frames))
        yield start, after, found
        start = found.end if found else after


def _cycle_at(frames: Sequence[Hashable], start: int) -> Fold | None:
    best, first, again = None, frames[start], start
    while True:
        try:
            again = frames.index(first, again + 1, start + MAX_CYCLE + 1)
        except ValueError:
            return best
        length = again - start
        if best is None or best.end < again + length or length % best.length:
            found = Fold(start, length, _times(frames, start, length))
            is_worthwhile = found.times >= _MIN_TIMES and found.end - again >= _MIN_HIDDEN
            if is_worthwhile and (best is None or found.end > best.end):
                best = found
                if found.end - start > 2 * MAX_CYCLE:  # No longer cycle can differ from this one.
                    return best


def _times(frames: Sequence[Hashable], start: int, length: int) -> int:
    """Return how often a cycle repeats. It compares whole slices, to stay at C speed."""
    times, step = 1, 1
    while step:
        end = start + times * length
        size = step * length
        if step <= times and frames[end : end + size] == frames[start : start + size]:
            times += step
            step *= 2 if size < _MOST_COMPARED else 1
        else:
            step //= 2
    return times

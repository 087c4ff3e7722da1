"""Folds the repeats in a backtrace, so that deep recursion takes a few lines."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

MAX_CYCLE = 64
_MIN_TIMES = 3
_MIN_HIDDEN = 3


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
    while start < len(frames):
        found = _cycle_at(frames, start) or Fold(start, 1, 1)
        yield found
        start = found.end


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
            step *= 2
        else:
            step //= 2
    return times

"""The backtrace of a stack in which no frame is inferred, and whose slots are seldom asked for."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.model.frames import Frame, Site
from gdb_ext.model.trace import NO_LIMIT, Trace


class PlainTrace(Trace):
    def __init__(self, sites: list[Site], limit: int, read: Callable[[int], Trace]) -> None:
        """`read` gives the same trace the slow way, with the slots."""
        self.sites = sites
        self.problems = []
        self.limit = limit
        self._read = read
        self._whole: Trace | None = None

    def frame(self, number: int) -> Frame:
        self._whole = self._whole or self._read(NO_LIMIT)
        return self._whole.frame(number)

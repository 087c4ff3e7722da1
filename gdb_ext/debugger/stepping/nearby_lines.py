"""Waits for any line by trapping only the code that can run next, as the language tells it.

What the language has found stays true while every resumption is a `step`, because the traps report
all code that starts. So both are kept for the next step, and dropped when anything else runs.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.inferior import read_memory
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.stepping.line_starts import LineStarts
from gdb_ext.debugger.stepping.traps import Traps
from gdb_ext.model.stepping import Reach, Step

# gdb takes quadratic time to make traps one by one, so beyond this it is given every line at once.
_MAX_TRAPS = 3000
# Finished code leaves its traps. The search is repeated once they have doubled, and grown by this.
_GROWTH = 48
_MAX_IDLE_HITS = 4  # At traps that are no longer needed, which only a real stop can remove.
_STEPS_BEFORE_RETRY = 8


class NearbyLines:
    def __init__(self, session: Session, lines: LineStarts) -> None:
        self._session = session
        self.lines = lines
        self._reach: Reach | None = None
        self._process = 0
        self._most = 0  # The number of traps at which to search again.
        self._idle_hits = 0
        self._steps_to_retry = 0
        self._c_functions: set[int] = set()  # Those that are known to have no source here.
        self._enters_c = False

    def arm(self, step: Step, traps: Traps) -> bool:
        """Trap the code that can run next. Return False if every line must be trapped instead."""
        reach, self._reach = self._reach, None  # Ctrl-C must not leave it half changed.
        memory, process = read_memory(), gdb.selected_inferior().pid
        is_current = traps.has_nearby and process == self._process
        if not (reach and is_current and reach.enter(memory, gdb.newest_frame().pc())):
            reach = None
        if reach is None or len(reach.addresses) > self._most:
            if fresh := self._search(step):
                reach = fresh
            if reach:
                self._most = 2 * len(reach.addresses) + _GROWTH
        if reach and len(reach.addresses) > _MAX_TRAPS:
            reach, self._steps_to_retry = None, _STEPS_BEFORE_RETRY
        self._idle_hits, self._process = 0, process
        if reach is None:
            traps.set_nearby(None)
            return False
        traps.set_nearby(reach.addresses | self._in_c(step, reach))
        self._reach = reach
        return True

    def _search(self, step: Step) -> Reach | None:
        # Other threads would run during the search.
        if step.reach is None or gdb.parameter("non-stop"):
            return None
        if self._steps_to_retry:
            self._steps_to_retry -= 1
            return None
        return step.reach(read_memory(), self._session.call_registers())

    def follow(self, step: Step, traps: Traps, pc: int) -> bool:
        """Extend the traps for a thread that is at one. Return whether `arm` must run now."""
        reach, self._reach = self._reach, None
        if reach is None:
            return True
        self._idle_hits += pc not in reach.addresses and traps.is_nearby(pc)
        if not reach.enter(read_memory(), pc):
            return True
        self._reach = reach
        if len(reach.addresses) > _MAX_TRAPS:
            return True
        traps.add_nearby(reach.addresses | self._in_c(step, reach))
        return self._idle_hits > _MAX_IDLE_HITS

    def _in_c(self, step: Step, reach: Reach) -> frozenset[int]:
        """Return the stops in C. Finding them reads all the code, so it waits until one is near."""
        if not self._enters_c and (new := reach.c_functions - self._c_functions):
            self._enters_c = bool(self.lines.in_c(frozenset(new)))
            self._c_functions |= new
        if self._enters_c and step.c_callees:
            return self.lines.in_c(step.c_callees())
        return frozenset()

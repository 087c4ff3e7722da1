"""Turns the marks of a debug build into frames. rts/marks.py says what a mark is."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import (
    AFTER_TAIL_CALL,
    AFTER_TAIL_CALLS,
    WAITING,
    WAYS_OF_WAITING,
    ProbeSites,
    SiteTrait,
    site_row,
)
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.stack import Run
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.image import Program


class MarkedSite(NamedTuple):
    frame: int  # The same for all the sites of one function, lambda or thunk.
    can_be_tail: bool
    waiting: tuple[Site, ...]  # By the ways of waiting that index_schema.py lists.


class MarkedSites:
    """Looks up the site that a mark names."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._known: dict[int, MarkedSite | None] = {}

    def get(self, word: int) -> MarkedSite | None:
        if word not in self._known:
            self._known[word] = self._find(word & ~marks.STAGE_MASK)
        return self._known[word]

    def _find(self, address: int) -> MarkedSite | None:
        place = self._program.place(address)
        row = site_row(place, address) if place else None
        if place is None or row is None:
            return None
        columns = place.part.read(ProbeSites)
        if columns.site_address[row] + place.bias != address:
            return None
        first = columns.site_waiting[row] + place.bias + 1
        waiting = tuple(Site(first + way, FrameKind.RETURN) for way in range(WAYS_OF_WAITING))
        can_be_tail = columns.site_traits[row] == SiteTrait.LAST
        return MarkedSite(columns.site_frame[row] + place.bias, can_be_tail, waiting)


class MarkWalk:
    """Follows the marks of one stack from the top.

    A call has several marks if it waits within itself, as a do block does in its first statement.
    Those make one frame, unless a frame that the user sees lies between them.
    """

    def __init__(self, sites: MarkedSites, heap: Heap, is_in_stub: bool) -> None:
        """If the thread is in a stub, the running frame already stands for the first mark."""
        self.hides = is_in_stub  # Whether the frames are still above that mark.
        self._sites = sites
        self._heap = heap
        self._original = 0
        self._last: tuple[int, int, int, int] = (0, 0, 0, 0)  # Frame, node, slot and frame count.

    def site_of(self, run: Run, offset: int, shown: int) -> Site | None:
        """Return the frame for a mark, if it has one. `shown` counts the frames before it."""
        slot = run.sp + WORD * offset
        mark = marks.Mark(slot, *run.words[offset + 1 : offset + marks.MARK_WORDS])
        site = self._sites.get(mark.site_word)
        if site is None:
            return None
        frame, node, last_slot, last_shown = self._last
        if self.hides:
            self._original = self._original or mark.original
            self.hides = self._original not in (0, slot)
            self._last = site.frame, mark.node, slot, shown
            return None
        if frame == site.frame and shown == last_shown and self._is_same_call(node, mark.node):
            self._last = frame, node, slot, shown
            return None
        self._last = site.frame, mark.node, slot, shown + 1
        if mark.state & marks.HAS_GAP and slot == last_slot + WORD * marks.MARK_WORDS:
            return site.waiting[AFTER_TAIL_CALLS]
        is_tail = site.can_be_tail and slot == last_slot + WORD * marks.MARK_WORDS
        return site.waiting[AFTER_TAIL_CALL if is_tail else WAITING]

    def _is_same_call(self, node: int, other: int) -> bool:
        if node == other:
            return True
        try:
            return marks.call_number(self._heap, node) == marks.call_number(self._heap, other)
        except BadDataError:
            return False

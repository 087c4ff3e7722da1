"""Replays a thread's events, to find the marks that were on its stack after each.

A mark is known by its site and its node. Its height says which others it has cut off the stack.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.events import IS_FIRST_RUN, UNKNOWN_HEIGHT, Event, Kind, replaced_slot

_KEPT, _DROPPED = 2, 3  # See DROP_MIDDLE_MARKS in recorder/runtime/marks.h.


class PastMark(NamedTuple):
    """A mark, and through `beneath` the whole stack. Later stacks share it."""

    slot: int  # An address at which it can still be read.
    site_word: int
    node: int
    height: int
    flags: int
    beneath: PastMark | None
    owner: Any = None  # Whatever the replay's user has attached.

    def downwards(self) -> Iterator[PastMark]:
        mark: PastMark | None = self
        while mark:
            yield mark
            mark = mark.beneath


def known_mark(event: Event) -> PastMark | None:
    """Return the mark that an event shows to have been on top, if it shows any."""
    kind = event.kind & ~IS_FIRST_RUN
    if kind == Kind.MOVE:
        slot = replaced_slot(event)
        return PastMark(slot, event.first, event.second, event.height, event.flags, None)
    if kind == Kind.PUSH or not event.site_word:
        return None
    return PastMark(event.slot, event.site_word, event.node, event.height, event.flags, None)


def cut(top: PastMark | None, height: int) -> PastMark | None:
    """Return a stack without its marks of some height or more."""
    while top and top.height >= height:
        top = top.beneath
    return top


def find(top: PastMark | None, known: PastMark) -> PastMark | None:
    """Return the stack from the mark that an event has shown, if that is on it."""
    moved = None
    while top and top.height >= known.height:
        if top.node == known.node and top.site_word == known.site_word:
            if top.height == known.height:
                return top
            moved = moved or top
        top = top.beneath
    # The runtime has removed the marks beneath this one; see take_height in runtime/stacks.c.
    return moved and moved._replace(height=known.height, beneath=top)


def before_push(top: PastMark | None, event: Event) -> PastMark | None:
    """Return the stack onto which an event pushes its mark."""
    if not event.flags & marks.HAS_DROPPED:
        return cut(top, event.height)
    rest = cut(top, event.height - _KEPT)
    if rest and rest.height == event.height - _KEPT - 1:
        rest = rest._replace(flags=rest.flags | marks.HAS_GAP)
    heights = range(event.height - _KEPT + _DROPPED, event.height + _DROPPED)
    kept = []
    while top and top.height >= heights.start:
        if top.height in heights:
            kept.append(top)
        top = top.beneath
    for mark in reversed(kept):
        rest = mark._replace(height=mark.height - _DROPPED, beneath=rest)
    return rest


def is_blind(event: Event) -> bool:
    """Return whether an event says nothing about the stack."""
    return event.height == UNKNOWN_HEIGHT and not event.site_word


def older_marks(events: list[Event], present: Sequence[PastMark]) -> tuple[list[PastMark], int]:
    """Return the marks from before the first event, the innermost first, as they were then.

    The number says how many of them the events have shown. The others are still on the stack.
    """
    older: list[PastMark] = []
    top: PastMark | None = None
    floor = 1 << 32  # No older mark is left at this height or above.
    for event in events:
        kind, known = event.kind & ~IS_FIRST_RUN, known_mark(event)
        if kind == Kind.PUSH:
            top = before_push(top, event)
            if event.flags & marks.HAS_DROPPED:
                floor = min(floor, event.height - _KEPT)
        elif known is None:
            if not is_blind(event):
                top, floor = None, 0
            continue
        elif found := find(top, known):
            top = found.beneath
        else:
            top = cut(top, known.height)
            if top is None and known.height < floor:
                older.append(known)
        if top is None:
            floor = min(floor, event.height)
        if kind not in (Kind.EXIT, Kind.WRAP):
            top = PastMark(event.slot, event.site_word, event.node, event.height, event.flags, top)
    return [*older, *_untouched(present, top, floor)], len(older)


def _untouched(present: Sequence[PastMark], top: PastMark | None, floor: int) -> list[PastMark]:
    """Return the marks on the stack that no event has set or shown."""
    lower = [mark for mark in present if mark.height < floor]
    # The first may be a later one, which has taken the height of marks that the runtime removed.
    if lower and top:
        same = lower[0].site_word, lower[0].node
        unmoved = {mark.height for mark in present if (mark.site_word, mark.node) == same}
        for mark in top.downwards():
            if (mark.site_word, mark.node) == same and mark.height not in unmoved:
                return lower[1:]
    return lower

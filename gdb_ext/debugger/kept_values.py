"""Tells whether a pointer that gdb has kept, as `$1` or `$kept`, still leads to its value.

gdb does not tell a printer where a value came from, so the value itself has to say:

- A pointer that gdb read from a variable has a *stamp* in its top bits, where the symbol file can
  work one out. The stamp changes at each garbage collection.
- A pointer that we gave to gdb has a *ticket* in the same bits: a key to when we gave it.
- Any other kept pointer, and any from an earlier run, is good only if a variable still holds it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.host.inferior import frames_from, variables_of
from gdb_ext.debugger.host.words import contents_of
from gdb_ext.index.schema import POINTER_BITS

_POINTER_MASK = (1 << POINTER_BITS) - 1
_FIELD_MASK = (1 << POINTER_BITS + 8) - 1  # A field that is a thunk lacks the stamp's top byte.
_TICKETS = range(0x8000, 0xFFFF)  # No stamp is in this range. 0xFFFF marks a handle of `Forcing`.
_MAX_FRAMES = 200


class _Moment(NamedTuple):
    """A period in which no value moves."""

    run: int
    stamp: int
    resumes: int  # Zero if the stamp is known.


class KeptValues:
    def __init__(
        self, errors: Errors, stamp: Callable[[], int], is_ours: Callable[[gdb.Value], bool]
    ) -> None:
        self._errors = errors
        self._stamp = stamp
        self._is_ours = is_ours
        self._run = self._resumes = self._history_seen = self._tickets_given = 0
        # For each ticket: the bits that it replaced, and when it was given.
        self._tickets: dict[int, tuple[int, _Moment]] = {}
        self._latest_ticket = 0
        self._kept: dict[int, int] = {}  # The run in which each word was first seen to be kept.
        self._given: set[int] = set()  # The words without a ticket that we gave gdb at this stop.

    def follow_runs(self) -> None:
        """Start to note what gdb has kept each time that the program resumes."""
        gdb.events.cont.connect(self._errors.contained(self._resumed))
        gdb.events.exited.connect(self._errors.contained(self._exited))

    def give(self, word: int, has_room: bool) -> int:
        """Return the word to hand to gdb, with a ticket if its type has room for one."""
        if not has_room:
            self._given.add(word)
            return word
        entry = word >> POINTER_BITS, self._now()
        if self._tickets.get(self._latest_ticket) != entry:
            self._latest_ticket = _TICKETS[self._tickets_given % len(_TICKETS)]
            self._tickets_given += 1
            self._tickets[self._latest_ticket] = entry
        return self._latest_ticket << POINTER_BITS | word & _POINTER_MASK

    def unstamped(self, word: int) -> int | None:
        """Return a pointer without its stamp or ticket; None if its value may have moved."""
        stamp, pointer = word >> POINTER_BITS, word & _POINTER_MASK
        if stamp in self._tickets:
            replaced, moment = self._tickets[stamp]
            return replaced << POINTER_BITS | pointer if moment == self._now() else None
        if stamp:
            current = self._stamp()
            if stamp not in (current, current & 0xFF):
                return None
        is_of_this_run = self._kept.get(word & _FIELD_MASK, self._run) == self._run
        return pointer if (stamp and is_of_this_run) or self.is_current(word) else None

    def is_current(self, word: int) -> bool:
        """Return whether a word that has no stamp to go by can be trusted."""
        wanted = word & _FIELD_MASK
        if wanted not in self._kept or word in self._given:
            return True
        return any(held & _FIELD_MASK == wanted for held in self._words_in(_variables()))

    def _now(self) -> _Moment:
        stamp = self._stamp()
        return _Moment(self._run, stamp, 0 if stamp else self._resumes)

    def _resumed(self, event: object = None) -> None:
        self._resumes += 1
        self._given.clear()
        count = gdb.history_count()
        values = [gdb.history(number + 1) for number in range(self._history_seen, count)]
        variables = map(gdb.convenience_variable, queries.convenience_variables())
        values += [variable for variable in variables if variable is not None]
        self._history_seen = count
        for word in self._words_in(values):
            self._kept.setdefault(word & _FIELD_MASK, self._run)

    def _exited(self, event: object) -> None:
        self._resumed()
        self._run += 1

    def _words_in(self, values: Iterable[gdb.Value]) -> Iterator[int]:
        for value in filter(self._is_ours, values):
            try:
                word = contents_of(value).word
            except gdb.error:  # The value is optimised out.
                continue
            if word is not None:
                yield word


def _variables() -> Iterator[gdb.Value]:
    """Yield the variables of the selected frame, and then those of the innermost frames."""
    thread = gdb.selected_thread()
    if thread is None or not thread.is_stopped():
        return
    yield from variables_of(gdb.selected_frame(), with_unlisted=True)
    for frame in islice(frames_from(gdb.newest_frame()), _MAX_FRAMES):
        yield from variables_of(frame, with_unlisted=False)

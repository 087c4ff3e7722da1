"""Infers where a thread was forked, which the runtime does not record.

The program's code is searched for a call that forks, and whose arguments lead to the code that the
thread is in.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.threads.code_mentions import Mention, calls_in, places_of, routines_named_by
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import held_by_frame, reachable
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place
from gdb_ext.text import printable

_FORKS = re.compile(
    r"stg_fork(On)?zh|(GHC\.Conc\.Sync|Control\.Concurrent)\.fork(IO|On|OS|Finally)"
    r"|(Control\.Concurrent|UnliftIO\.Internals)\.Async\.(Internal\.)?"
    r"(async|withAsync|race|concurrently|(map|for)Concurrently)"
)
_ROUTINES_AROUND = 1500  # The search covers this many before and after the code that is asked for.
_MAX_CANDIDATES, _MAX_FRAMES, _MAX_HELD = 3, 1000, 12


def place_text(place: Place) -> str:
    return printable(place.name) + (f" at {place.location}" if place.location else "")


def users_code_in(inspector: Inspector, frames: Stack) -> Iterator[tuple[int, Place]]:
    """Yield the frames that are the user's, or else hold a closure that is, with that code."""
    program = inspector.program
    for frame, table in islice(frames.frames(), _MAX_FRAMES):
        place = inspector.cache.probes.code_of_frame(inspector.heap, frame, table)
        if not place or place.origin < Origin.PROGRAM:
            held = reachable(held_by_frame(inspector, frame, table), references.held_by, _MAX_HELD)
            codes = (
                program.place(part.table.address) for part in held if references.has_code(part)
            )
            place = next((code for code in codes if code and code.origin >= Origin.PROGRAM), None)
        if place:
            yield frame, place


class ForkSites:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._scanned: set[int] = set()
        # By a routine's entry: each routine that refers to it, and the fork that it is passed to.
        self._users: dict[int, list[tuple[int, str]]] = defaultdict(list)

    def leading_to(self, code: Place, further: int = 0) -> str:
        """Say where the forks are whose arguments lead to some code; empty if none or many are.

        With `further`, go on outwards through so many forks that are nested in each other.
        """
        if code.location is None:  # Without debug data, most routines have no bounds.
            return ""
        self._scan_around(code)
        forks = {(code.entry, "")}
        for _ in range(further + 1):
            forks = self._nearest({routine for routine, _ in forks})
        texts = sorted({text for _, text in forks})
        return " or ".join(texts) if len(texts) <= _MAX_CANDIDATES else ""

    def _nearest(self, level: set[int]) -> set[tuple[int, str]]:
        """Return the first fork on each chain of references to some routines."""
        forks, seen = set(), set(level)
        while level:
            users = [user for entry in level for user in self._users[entry]]
            forks |= {user for user in users if user[1]}
            level = {routine for routine, fork in users if not fork} - seen
            seen |= level
        return forks

    def _scan_around(self, code: Place) -> None:
        walks = code.index.routines_back_from, code.index.routines_after
        for near in chain(
            *(islice(walk(code.entry - code.bias), _ROUTINES_AROUND) for walk in walks)
        ):
            entry = near.entry + code.bias
            if near.origin >= Origin.PROGRAM and entry not in self._scanned:
                self._scanned.add(entry)
                if routine := self._inspector.program.place(entry):
                    self._scan(routine)

    def _scan(self, routine: Place) -> None:
        named = {code.entry for code in routines_named_by(self._inspector, routine)}
        earlier: Counter[int] = Counter()  # How often each address has been mentioned.
        for call in calls_in(self._inspector, routine.entry, routine.end):
            arguments = [
                mention
                for mention in call
                if mention.place.origin >= Origin.PROGRAM and mention.place.entry != routine.entry
            ]
            fork = ""
            if forks := list(filter(_is_fork, call)):
                fork = self._site(routine, forks[-1], arguments, earlier)
            earlier.update(mention.operand for mention in call)
            for argument in arguments:
                named.discard(argument.place.entry)
                self._users[argument.place.entry].append((routine.entry, fork))
        for entry in named:
            self._users[entry].append((routine.entry, ""))

    def _site(
        self, routine: Place, fork: Mention, arguments: list[Mention], earlier: Counter[int]
    ) -> str:
        """Say where a call is. It often lacks a line of its own, which the closure for it has."""

        def place_of(mention: Mention) -> Place:
            places = places_of(self._inspector, routine, mention.operand)
            return next(iter(places[earlier[mention.operand] :]), routine)

        call = place_of(fork)
        made = [mention for mention in arguments if mention.operand == mention.code]
        made = [mention for mention in made if mention.place.location]
        if not made or place_of(made[0]).line != call.line:
            return f"in {_call_text(call)}"
        if made[0].place.name == call.name:
            return f"in {_call_text(made[0].place)}"
        return f"with the code in {place_text(made[0].place)}"


def _call_text(place: Place) -> str:
    """Leave out a position that is only that of the whole definition around the call."""
    is_whole = place.location is not None and place.location.column <= 1
    return printable(place.name) if is_whole else place_text(place)


def _is_fork(mention: Mention) -> bool:
    return mention.place.origin < Origin.PROGRAM and bool(_FORKS.match(mention.place.name))


def outermost_code(inspector: Inspector, frames: Stack) -> Place | None:
    """Return the user's code that is nearest to the start of a thread."""
    codes = [place for _, place in users_code_in(inspector, frames)]
    return codes[-1] if codes else None


def origin_of(inspector: Inspector, sites: ForkSites, frames: Stack) -> str:
    """Return what can be told of where a thread began; empty if nothing can."""
    code = outermost_code(inspector, frames)
    if code is None:
        return ""
    fork = sites.leading_to(code)
    text = f"its outermost code is {place_text(code)}"
    return f"{text}; inferred to be forked {fork}" if fork else text

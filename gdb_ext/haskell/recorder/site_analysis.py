"""Decides what a module's probes mean: their frames, and where breakpoints and steps stop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from enum import IntEnum
from itertools import compress
from typing import Any, NamedTuple

from gdb_ext.haskell.readers.site_table import NONE, Role, SourcePlace, Use

_BINDINGS = (Role.ENTRY, Role.VALUE)
_STARTS = (Role.VALUE, Role.EQUATION, Role.LAMBDA)
# Several of these on one line run one after another, and only the first takes its breakpoint.
_IN_SEQUENCE = (Role.GUARD, Role.STATEMENT, Role.OPERAND)
_LINE, _CALL, _STEP, _START = map(int, (Use.LINE, Use.CALL, Use.STEP, Use.START))


class Action(IntEnum):
    """`ActionKind` in plugin/FunGdb/Calls.hs."""

    NONE = 0
    PLAIN_FUNCTION = 1
    MAY_ACT = 2
    TAKES_POINTER = 3
    TAKES_WORLD = 4
    TAKES_CONTINUATION = 5


class Outcome(IntEnum):
    """What a probe's expression returns; `outcomeNumber` in plugin/FunGdb/Results.hs."""

    NO_POINTER = 0
    # The others are pointers. They differ in what they return if they are run as actions.
    RUNS_TO_UNBOXED = 1
    RUNS_TO_UNKNOWN = 2
    RUNS_TO_POINTER = 3


class Probe(NamedTuple):
    """A probe as the plugin describes it."""

    passed: list[int]  # The places that it stands for.
    place: int
    node: int
    action: int
    is_lazy: bool  # Whether it starts a thunk.
    starts_call: bool
    is_entered: bool  # Whether its call has a mark already, from before its patterns were matched.
    outcome: int


class SiteAnalysis:
    def __init__(self, lowered: dict[str, Any], is_used: Container[int]) -> None:
        """`is_used` has the probes that GHC has kept."""
        every = [Probe(*row) for row in lowered["probes"]]
        self.probes = {number: probe for number, probe in enumerate(every) if number in is_used}
        self._dropped = {place for probe in every for place in probe.passed}
        self._probes_of: dict[int, list[int]] = {}
        for number, probe in self.probes.items():
            for place in probe.passed:
                self._probes_of.setdefault(place, []).append(number)
        self._dropped -= self._probes_of.keys()
        self._thunks: set[int] = set()
        self.places = self._with_frames(lowered["places"])
        self._lines = [(place.file, place.span[0]) for place in self.places]
        self._extra: dict[int, list[int]] = {}  # By place: those without code that stop with it.
        self._breaks = self._choose_breaks()
        self._calls = {own for own, place in enumerate(self.places) if place.role in _BINDINGS}
        self._prefer_wrapped_lambdas([row[0] == "Wrapped" for row in lowered["places"]])

    def _with_frames(self, rows: list[list[Any]]) -> list[SourcePlace]:
        roles = {role.name.title(): int(role) for role in Role} | {"Wrapped": Role.LAMBDA}
        blocks = {row[3] for row in rows if row[0] == "Statement"}
        places: list[SourcePlace] = []
        for own, (name, file, span, parent, scope, is_last, parameters, result) in enumerate(rows):
            role = roles[name]
            binding, frame = places[parent][-2:] if parent != NONE else (own, own)
            if role in _BINDINGS:
                binding = frame = own
            if role == Role.LAMBDA and not is_last:
                frame = own
            elif role in (Role.VALUE, Role.OPERAND) and self._starts_thunk(own, role):
                if role == Role.VALUE or own not in blocks:
                    frame = own
                    self._thunks.add(own)
            places.append(
                SourcePlace(
                    role, file, span, parent, scope, is_last, parameters, result, binding, frame
                )
            )
        return places

    def _starts_thunk(self, place: int, role: int) -> bool:
        if place not in self._probes_of:
            return False
        probe = self.probes[self._probes_of[place][0]]
        most = Action.PLAIN_FUNCTION if role == Role.OPERAND else Action.NONE
        return probe.is_lazy and probe.passed[0] == place and probe.action <= most

    def is_thunk(self, probe: Probe) -> bool:
        return self.places[probe.place].frame in self._thunks

    def follows_constants(self, probe: Probe) -> bool:
        """Return whether a probe stands in for a local binding that has no code of its own."""
        carried = (own for carrier in probe.passed for own in self._extra.get(carrier, ()))
        return any(self.places[own].role == Role.VALUE for own in carried)

    def _choose_breaks(self) -> set[int]:
        """Return the places at which a line's breakpoint stops, once each time that it runs."""
        breaks: set[int] = set()
        covered: set[int] = set()  # The places at or within a break of their own line.
        first_roles: dict[tuple[int, int], int] = {}
        bodies = self._following_bodies()
        for own, place in enumerate(self.places):
            line, parent = self._lines[own], place.parent
            is_covered = parent in covered and self._lines[parent] == line
            if own not in self._probes_of and (not is_covered or place.role == Role.VALUE):
                carrier = self._carrier(own, bodies)
                if carrier == NONE:
                    continue
                self._extra.setdefault(carrier, []).append(own)
            if place.role == Role.ENTRY:
                continue
            covered.add(own)
            first = first_roles.get(line)
            is_later = first is not None and (first in _IN_SEQUENCE or place.role in _IN_SEQUENCE)
            if not (is_covered or is_later):
                breaks.add(own)
                first_roles.setdefault(line, place.role)
        return breaks

    def _prefer_wrapped_lambdas(self, is_wrapped: list[bool]) -> None:
        """Have `item = Parser $ \\input -> ...` stop within the lambda, where `input` is known."""
        counts = Counter(place.parent for place in compress(self.places, is_wrapped))
        for own in compress(range(len(self.places)), is_wrapped):
            body = self.places[own].parent
            if counts[body] > 1 or own not in self._probes_of or body not in self._probes_of:
                continue  # Of several alternatives, only one runs.
            for outer in self.probes[self._probes_of[body][0]].passed:
                for chosen in (self._breaks, self._calls):
                    if outer in chosen and self._lines[outer] == self._lines[own]:
                        chosen.remove(outer)
                        chosen.add(own)

    def _following_bodies(self) -> dict[int, int]:
        """Return, for each local binding, the first code that runs in its scope."""
        bodies: dict[int, int] = {}
        latest: dict[int, int] = {}  # By parent.
        for own in reversed(range(len(self.places))):
            place = self.places[own]
            if place.role in (Role.GUARD, Role.BODY, Role.STATEMENT):
                latest[place.parent] = own
            elif place.role == Role.VALUE:
                bodies[own] = latest.get(place.parent, place.parent)
        return bodies

    def _carrier(self, own: int, bodies: dict[int, int]) -> int:
        """Return the place with a probe that stands in for a variable or a constant."""
        if self.places[own].role not in (Role.VALUE, Role.BODY, Role.OPERAND):
            return NONE
        while own != NONE and own not in self._probes_of:
            place = self.places[own]
            in_value = place.role == Role.BODY and self.places[place.parent].role == Role.VALUE
            if own in self._dropped or not (in_value or place.role in (Role.VALUE, Role.OPERAND)):
                return NONE  # It is in code that can never run.
            own = bodies[own] if place.role == Role.VALUE else place.parent
        return own

    def stops_of(self, probe: Probe) -> list[tuple[int, int]]:
        """Return the places that a probe stops at, with the use of each."""
        stops: list[tuple[int, int]] = []
        for own in probe.passed:
            place = self.places[own]
            use = _LINE if own in self._breaks else 0
            if own in self._calls:
                use |= _CALL
            if place.role in _STARTS:
                use |= _STEP | _START
            elif place.role != Role.ENTRY and self._lines[own] != self._lines[place.parent]:
                use |= _STEP
            # Of the places on one line, the last has the most variables.
            if stops and self._lines[stops[-1][0]] == self._lines[own]:
                use |= stops.pop()[1]
            stops.append((own, use))
        for carrier in probe.passed:
            for own in self._extra.get(carrier, ()):
                use = _LINE if own in self._breaks else 0
                stops.append((own, use | (_CALL if self.places[own].role == Role.VALUE else 0)))
        return [stop for stop in stops if stop[1]]

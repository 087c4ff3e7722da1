"""Turns the registers and slots that hold each local into the locations of source variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from gdb_ext.haskell.readers.debug_fun import POINTER, VariableLocation
from gdb_ext.haskell.recorder.backend import HP, SP, Cell
from gdb_ext.haskell.recorder.readers.cmm import CmmOperand
from gdb_ext.haskell.recorder.tracing.cmm_facts import CmmFacts
from gdb_ext.haskell.recorder.tracing.flow import CALLER, Moment
from gdb_ext.haskell.recorder.tracing.naming import Names

_MAX_LOADS = 4
# A cell, the loads from there, and whether the first is from a thunk.
_Route = tuple[Cell, tuple[int, ...], bool]


class Locator:
    def __init__(self, facts: CmmFacts, names: Mapping[str, Names]) -> None:
        """`names` gives the source variables that each of the procedure's locals is."""
        self._facts = facts
        self._names = names
        self._order = {local: number for number, local in enumerate(names)}
        self._read_from: dict[str, list[str]] = defaultdict(list)  # The locals that each leads to.
        for local, definition in facts.definitions.items():
            if definition.source is CmmOperand.COPY or local in facts.is_loadable:
                self._read_from[definition.name].append(local)

    def locations(self, moment: Moment) -> tuple[VariableLocation, ...]:
        """Return the best location of each variable that can be read at a moment."""
        cells: dict[str, Cell] = {}
        for cell, held in moment.state.items():
            for local in held:
                if local not in cells or _durability(cell) > _durability(cells[local]):
                    cells[local] = cell
        best: dict[int, VariableLocation] = {}
        for local in self._within_reach(cells):
            route = self._route(local, cells, _MAX_LOADS) if local in moment.defined else None
            if route is None:
                continue
            (register, offset), loads, is_in_thunk = route
            stored = self._facts.procedure.representations[local]
            for variable, is_inferred in self._names[local].items():
                location = VariableLocation(
                    variable, stored, is_inferred, register, offset, loads, is_in_thunk
                )
                if variable not in best or _cost(location) < _cost(best[variable]):
                    best[variable] = location
        return tuple(sorted(best.values()))

    def _within_reach(self, cells: dict[str, Cell]) -> list[str]:
        """Return the named locals that may have a route. In a long procedure, most have none."""
        reached, latest = set(cells), list(cells)
        for _ in range(_MAX_LOADS):
            latest = [local for source in latest for local in self._read_from.get(source, ())]
            reached.update(latest)
        return sorted(reached & self._order.keys(), key=self._order.__getitem__)

    def _route(self, local: str, cells: dict[str, Cell], loads_left: int) -> _Route | None:
        if local in cells:
            return cells[local], (), False
        facts = self._facts
        definition = facts.definitions.get(local)
        if definition is None or not loads_left:
            return None
        if definition.name in facts.changing and definition.name not in cells:
            return None
        if definition.source is CmmOperand.COPY:
            return self._route(definition.name, cells, loads_left - 1)
        if local not in facts.is_loadable:
            return None
        route = self._route(definition.name, cells, loads_left - 1)
        if route is None:
            return None
        cell, loads, is_in_thunk = route
        is_in_thunk |= definition.name == facts.closure and facts.procedure.is_thunk
        return cell, (*loads, definition.number), is_in_thunk


def caller_at(moment: Moment) -> int | None:
    """Return the offset from Sp of the procedure's return address; None if it is not known."""
    return next((cell[1] for cell, held in moment.state.items() if CALLER in held), None)


def _durability(cell: Cell) -> int:
    """Prefer the cell that will last, which makes for fewer rows."""
    base, offset = cell
    if base == HP:
        return 2
    return 1 if base == SP and (offset or 0) >= 0 else 0


def _cost(location: VariableLocation) -> tuple[bool, bool, bool, int]:
    """Prefer a number to its box, which may be an old thunk, and then the shortest way."""
    return (
        location.is_inferred,
        location.representation == POINTER,
        location.is_in_thunk,
        len(location.loads),
    )

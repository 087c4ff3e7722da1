"""From the cells that hold each local, to where each source variable is."""

from __future__ import annotations

from collections.abc import Mapping

from gdb_ext.haskell.readers.debug_fun import POINTER, VariableLocation
from gdb_ext.haskell.recorder.cmm_facts import CmmFacts
from gdb_ext.haskell.recorder.flow import CALLER, Moment
from gdb_ext.haskell.recorder.naming import Names
from gdb_ext.haskell.recorder.readers.cmm import CmmOperand
from gdb_ext.haskell.recorder.x86_64.machine import Cell
from gdb_ext.haskell.x86_64.registers import HP, SP

_MAX_LOADS = 4
# A cell, the loads from there, and whether the first is from a thunk.
_Route = tuple[Cell, tuple[int, ...], bool]


class Locator:
    def __init__(self, facts: CmmFacts, names: Mapping[str, Names]) -> None:
        """`names` has those of the procedure's own locals."""
        self._facts = facts
        self._names = names

    def locations(self, moment: Moment) -> tuple[VariableLocation, ...]:
        cells: dict[str, Cell] = {}
        for cell, held in moment.state.items():
            for local in held:
                if local not in cells or _durability(cell) > _durability(cells[local]):
                    cells[local] = cell
        best: dict[int, VariableLocation] = {}
        for local, names in self._names.items():
            if local in moment.defined and (route := self._route(local, cells, _MAX_LOADS)):
                stored = self._facts.procedure.representations[local]
                for variable, is_inferred in names.items():
                    location = VariableLocation(
                        variable, stored, is_inferred, *route[0], *route[1:]
                    )
                    if variable not in best or _cost(location) < _cost(best[variable]):
                        best[variable] = location
        return tuple(sorted(best.values()))

    def _route(self, local: str, cells: dict[str, Cell], loads_left: int) -> _Route | None:
        if local in cells:
            return cells[local], (), False
        facts = self._facts
        definition = facts.definitions.get(local)
        if definition is None or not loads_left or definition.name in facts.changing - cells.keys():
            return None
        if definition.source is CmmOperand.COPY:
            return self._route(definition.name, cells, loads_left - 1)
        if local in facts.is_loadable and (
            route := self._route(definition.name, cells, loads_left - 1)
        ):
            is_in_thunk = definition.name == facts.closure and facts.procedure.is_thunk
            return route[0], (*route[1], definition.number), route[2] or is_in_thunk
        return None


def caller_at(moment: Moment) -> int | None:
    return next((cell[1] for cell, held in moment.state.items() if CALLER in held), None)


def _durability(cell: Cell) -> int:
    """Prefer the cell that will last, which makes for fewer rows."""
    return 2 if cell[0] == HP else 1 if cell[0] == SP and (cell[1] or 0) >= 0 else 0


def _cost(location: VariableLocation) -> tuple[bool, bool, bool, int]:
    """Prefer a number to its box, which may be an old thunk, and then the shortest way."""
    return (
        location.is_inferred,
        location.representation == POINTER,
        location.is_in_thunk,
        len(location.loads),
    )

"""Where a procedure's code refers to something that has a source position of its own.

The optimiser gives a run of many statements one position, so neither rows nor notes say where each
begins. But what a statement passes to its call is made just before that call, and has the
statement's own position. That argument is a closure, or a constant floated to the top level.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from gdb_ext.binary.dwarf_lines import Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import ProcedureTree, Unit


class SourceReference(NamedTuple):
    """An instruction, and the source position of what it refers to."""

    address: int
    position: Position


class SourceReferences:
    def __init__(self, unit: Unit, namer: Namer) -> None:
        self.by_procedure: dict[ProcedureTree, list[SourceReference]] = defaultdict(
            list
        )  # In order of address.
        self.users: dict[ProcedureTree, list[ProcedureTree]] = defaultdict(
            list
        )  # Of each floated constant.
        floated = {}
        for procedure in unit.procedures:
            entry = procedure.blocks[0]
            if entry.parent and entry.parent.position == entry.position:
                continue
            if entry.parent and not procedure.is_static:
                if entry.parent.owner.return_points:
                    reference = SourceReference(procedure.allocated_at, entry.position)
                    self.by_procedure[entry.parent.owner].append(reference)
            elif namer.function_at(entry.position) and not namer.is_head(entry.position):
                floated[procedure.entry] = procedure
        if floated:
            self._add_constants(unit, floated)
        for references in self.by_procedure.values():
            references.sort()

    def _add_constants(self, unit: Unit, floated: dict[int, ProcedureTree]) -> None:
        """Add the uses of the floated constants, which are given by their entries."""
        uses: dict[ProcedureTree, list[int]] = defaultdict(list)
        for user in unit.procedures:
            for address, code in unit.code.static_references(user.entry, user.end):
                if code in floated and floated[code] is not user:
                    self.users[floated[code]].append(user)
                    uses[floated[code]].append(address)
        # A constant that several places share has the position of just one of them.
        for constant, addresses in uses.items():
            if len(addresses) == 1:
                reference = SourceReference(addresses[0], constant.blocks[0].position)
                self.by_procedure[self.users[constant][0]].append(reference)

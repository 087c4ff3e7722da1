"""Where a procedure's code refers to something that has a source position of its own.

The optimiser gives a run of many statements one position, so neither rows nor notes say where each
begins. But what a statement passes to its call is made just before that call, and has the
statement's own position. It is a closure, or a constant that was floated to the top level.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from gdb_ext.binary.dwarf_lines import Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Member, Unit


class Clue(NamedTuple):
    address: int
    position: Position


class Clues:
    def __init__(self, unit: Unit, namer: Namer) -> None:
        self.by_member: dict[Member, list[Clue]] = defaultdict(list)  # In order of address.
        self.users: dict[Member, list[Member]] = defaultdict(list)  # Of each floated constant.
        floated = {}
        for member in unit.members:
            entry = member.blocks[0]
            if entry.parent and entry.parent.position == entry.position:
                continue
            if entry.parent and not member.is_static:
                if entry.parent.owner.return_points:
                    self.by_member[entry.parent.owner].append(
                        Clue(member.allocated_at, entry.position)
                    )
            elif namer.function_at(entry.position) and not namer.is_head(entry.position):
                floated[member.entry] = member
        uses: dict[Member, list[int]] = defaultdict(list)
        for user in unit.members if floated else ():
            for address, code in unit.code.static_references(user.entry, user.end):
                if code in floated and floated[code] is not user:
                    self.users[floated[code]].append(user)
                    uses[floated[code]].append(address)
        # A constant that several places share has the position of just one of them.
        for constant, (address, *others) in uses.items():
            if not others:
                self.by_member[self.users[constant][0]].append(
                    Clue(address, constant.blocks[0].position)
                )
        for clues in self.by_member.values():
            clues.sort()

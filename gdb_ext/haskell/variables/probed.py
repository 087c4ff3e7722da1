"""Tells the symbol file where a debug build's variables are: in the nodes of a frame's mark."""

from __future__ import annotations

from functools import cache

from gdb_ext.binary import dwarf_expressions as dwarf
from gdb_ext.haskell.index_schema import (
    AFTER_TAIL_CALL,
    WAITING,
    WAYS_OF_WAITING,
    waiting_note,
)
from gdb_ext.haskell.names.labels import VALUE_TYPE
from gdb_ext.haskell.readers.site_table import NONE, ProbeSite, Role, SiteTable, Slot, Slots, Use
from gdb_ext.haskell.rts import marks
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.variables.gdb_types import GdbTypes
from gdb_ext.index.named_variables import DeclaredVariable, NamedVariables
from gdb_ext.index.part import IndexPart

_Scopes = list[tuple[DeclaredVariable, ...]]
# Deeper scopes are declared together, so that a long do block does not nest blocks without end.
_MAX_NESTING = 100


class ProbedVariables:
    """Describes one module. A variable has one location, which holds at every site in its scope."""

    def __init__(self, table: SiteTable, unit: NamedVariables, types: GdbTypes, sp: int) -> None:
        """`sp` is the DWARF number of the register that points to a frame's mark."""
        self._table = table
        self._unit = unit
        self._types = types
        self._slots = Slots(table)
        self._positional = {names[0] for place in table.places for names in place.parameters}
        self._node_at = unit.procedure(_node_at_depth(sp))
        self._declared = cache(self._declare)

    def add(self, part: IndexPart, start: int) -> None:
        """Add the variables at each stub, given where the stubs start."""
        table = self._table
        for site in table.sites:
            address = start + site.offset
            name = part.line_range_name(part.line_range_at(address))
            waiting = self._scopes(site.place, site.node)
            for place, use in site.stops:
                extent = address, address + table.stop_size
                shown = self._slots.shown_place(site, place)
                scopes = waiting if shown == site.place else self._scopes(shown, site.node)
                self._add(extent, name, waiting_note(site.is_thunk, WAITING), scopes)
                if use & Use.CALL:
                    self._add_positional(extent, site)
                address += table.stop_size
            extent = address, address + table.jump_size
            self._add(extent, name, waiting_note(site.is_thunk, WAITING), waiting)
            address += table.jump_size
            for way in range(WAYS_OF_WAITING):
                extent = address + way, address + way + 1
                if way != AFTER_TAIL_CALL or table.places[site.place].is_last:
                    self._add(extent, name, waiting_note(site.is_thunk, way), waiting)

    def _add(self, extent: tuple[int, int], name: str, note: str, scopes: _Scopes) -> None:
        self._unit.add(extent, f"{name} [{note}]" if note else name, scopes, {})

    def _add_positional(self, extent: tuple[int, int], site: ProbeSite) -> None:
        """Keep `arg1` and its kin printable at a function's breakpoint, even where not listed."""
        table, unit, slots = self._table, self._unit, self._slots.at(site.node)
        for first, *_ in table.places[table.places[site.place].binding].parameters:
            if first in slots:
                declared = DeclaredVariable(
                    table.variables[first].name, unit.word_types[VALUE_TYPE]
                )
                unit.add_unlisted(declared, extent, self._word(slots[first]) + dwarf.STACK_VALUE)

    def _scopes(self, place: int, node: int) -> _Scopes:
        """Return the arguments at a place, and then its other variables from the outermost."""
        table, slots = self._table, self._slots.at(node)
        binding = table.places[table.places[place].binding]
        arguments: list[int] = []
        if table.places[place].role == Role.ENTRY or binding.role == Role.VALUE:
            arguments = list(map(self._slots.best_name, binding.parameters))
        seen = {table.variables[number].name for number in arguments}
        groups: list[list[int]] = []
        scope = table.places[place].scope
        while scope != NONE:
            outer, declared, hidden = table.scopes[scope]
            groups.append([])
            for number in declared:
                name, _, is_parameter = table.variables[number]
                if is_parameter and scope > binding.scope:
                    arguments.append(number)
                elif name not in seen and number not in self._positional:
                    groups[-1].append(number)
                seen.add(name)
            seen.update(hidden)
            scope = outer
        arguments = [n for n in arguments if n in slots or n not in self._positional]
        groups = list(filter(None, reversed(groups)))
        if len(groups) > _MAX_NESTING:
            groups[_MAX_NESTING:] = [
                [n for group in reversed(groups[_MAX_NESTING:]) for n in group]
            ]
        return [
            tuple(self._declared(number, slots.get(number)) for number in group)
            for group in (arguments, *groups)
        ]

    def _word(self, slot: Slot) -> bytes:
        depth, position = slot
        value = dwarf.plus(marks.NODE_VALUES + WORD * position) + dwarf.DEREF
        return dwarf.constant(depth) + self._node_at + value + self._unit.stamp

    def _declare(self, number: int, slot: Slot | None) -> DeclaredVariable:
        name, of, _ = self._table.variables[number]
        described = self._types.boxed(of, False)
        location = self._types.location(self._word(slot), described) if slot else b""
        return DeclaredVariable(name, described.type, location)


def _node_at_depth(sp: int) -> bytes:
    """Return DWARF that turns the depth on top into the frame's node of that depth."""
    site = dwarf.register_plus(sp, marks.MARK_SITE) + dwarf.DEREF
    site += dwarf.constant(~marks.STAGE_MASK) + dwarf.AND
    distance = site + dwarf.plus(marks.SITE_DEPTH) + dwarf.deref(2) + dwarf.SWAP + dwarf.MINUS
    bounded = distance + dwarf.constant(marks.MAX_DEPTH) + dwarf.AND
    node = dwarf.register_plus(sp, marks.MARK_NODE) + dwarf.DEREF
    return bounded + node + dwarf.repeat(dwarf.plus(marks.NODE_OUTER) + dwarf.DEREF)

"""Keeps the user's breakpoints right in indexed code.

gdb also sees the compiler's own line table, in which a line starts again at each of its blocks. We
disable the locations that come from there, which leaves one for each time that the line runs.
"""

from __future__ import annotations

import gdb

from gdb_ext.binary.dwarf_lines import split_position
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import is_code_breakpoint
from gdb_ext.debugger.host.objfiles import line_of
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.symbols.handover import Handover
from gdb_ext.index.schema import FOR_BREAK, FOR_STEP
from gdb_ext.model.image import Place, Program


class BreakpointKeeper:
    def __init__(self, session: Session, handover: Handover) -> None:
        self._session = session
        self._handover = handover
        # Each breakpoint's addresses when we last pruned it.
        self._pruned: dict[int, list[int]] = {}
        events, prune = gdb.events, session.errors.contained(self._prune)
        events.breakpoint_created.connect(prune)
        events.breakpoint_modified.connect(prune)
        events.breakpoint_deleted.connect(lambda deleted: self._pruned.pop(deleted.number, None))

    def _prune(self, breakpoint: gdb.Breakpoint) -> None:
        if not is_by_source(breakpoint):
            return
        locations = breakpoint.locations
        addresses = [location.address for location in locations]
        if self._pruned.get(breakpoint.number) == addresses:
            return
        is_new = breakpoint.number not in self._pruned
        self._pruned[breakpoint.number] = addresses
        program = self._session.program
        wanted: list[gdb.BreakpointLocation] = []
        unwanted: list[gdb.BreakpointLocation] = []
        for location in locations:
            place = program.place(location.address)
            if place is not None and place.has_debug_data:
                self._handover.prefer_ours(place)
                if _starts_line(place, location.address, line_of(location)):
                    wanted.append(location)
                else:
                    unwanted.append(location)
        asked = queries.line_asked_for(breakpoint)
        if is_new and asked is None:
            for runtime in self._session.runtimes.values():
                if runtime.caveats:
                    for caveat in runtime.caveats(addresses):
                        say(caveat)
        if not wanted or asked is None:
            return
        for location in (*unwanted, *wanted):
            if location.enabled != (location in wanted):
                location.enabled = location in wanted
        line = line_of(wanted[0])
        place = program.place(wanted[0].address)
        if not (is_new and place and place.location):
            return
        if line != asked:
            where = f"{place.name} at {place.location._replace(line=line)}"
            say(f"line {asked} has no code of its own; breaking in {where}")
        elif _is_merged(place, wanted[0].address, asked):
            say(
                f"line {asked} was merged into the code of {place.name} at {place.location}; "
                "when this stops, the lines before it may not have run"
            )


def any_by_name(program: Program) -> bool:
    """Return whether a breakpoint is on one of the functions that we name."""
    return any(
        program.place(location.address)
        for breakpoint in gdb.breakpoints()
        if is_by_source(breakpoint) and queries.line_asked_for(breakpoint) is None
        for location in breakpoint.locations
    )


def line_starts_among(program: Program, addresses: set[int]) -> frozenset[int]:
    """Of the addresses that gdb found for a location, return those that a breakpoint would keep."""
    kept = set()
    for address in addresses:
        place = program.place(address)
        if (
            place is None
            or place.part.is_target(address - place.bias)
            or _starts_line(place, address, gdb.find_pc_line(address).line)
        ):
            kept.add(address)
    return frozenset(kept or addresses)


def is_by_source(breakpoint: gdb.Breakpoint) -> bool:
    """Return whether a breakpoint is the user's, and is on a function or a line."""
    if not breakpoint.is_valid() or not breakpoint.visible:
        return False
    return is_code_breakpoint(breakpoint) and not (breakpoint.location or "*").startswith("*")


def _is_merged(place: Place, address: int, line: int) -> bool:
    """Return whether a line's breakpoint is at the start of the code of an earlier line."""
    assert place.location is not None
    return place.location.line < line and place.part.is_stop(address - place.bias, FOR_STEP)


def _starts_line(place: Place, address: int, line: int) -> bool:
    part, address = place.part, address - place.bias
    return any(
        part.stop_purposes[stop] & FOR_BREAK
        and split_position(part.stop_positions[stop])[1] == line
        for stop in part.stops_between(address, address + 1)
    )

"""Keeps the user's breakpoints right in indexed code.

gdb also sees the compiler's own line table, in which a line starts again at each of its blocks. The
locations that come from there are disabled, which leaves one for each time that the line runs.
"""

from __future__ import annotations

import re

import gdb

from gdb_ext.binary.dwarf_lines import split_position
from gdb_ext.debugger import session
from gdb_ext.debugger.host.errors import contained, say
from gdb_ext.debugger.symbols import handover
from gdb_ext.index.reader import FOR_BREAK, Origin
from gdb_ext.model.image import Place

_LINE = re.compile(r"(?:^|:|-line )(\d+)$")
_seen: dict[int, list[int]] = {}  # The addresses of each breakpoint when it was last pruned.
_paused: list[gdb.Breakpoint] = []


def watch() -> None:
    gdb.events.breakpoint_created.connect(_prune)
    gdb.events.breakpoint_modified.connect(_prune)
    gdb.events.breakpoint_deleted.connect(lambda breakpoint: _seen.pop(breakpoint.number, None))
    gdb.events.clear_objfiles.connect(pause)
    gdb.events.new_objfile.connect(_file_loaded)
    gdb.events.before_prompt.connect(lambda *_: names_restored())


def _is_by_source(breakpoint: gdb.Breakpoint) -> bool:
    if not breakpoint.is_valid() or not breakpoint.visible:
        return False
    is_code = breakpoint.type in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT)
    return is_code and not (breakpoint.location or "*").startswith("*")


@contained
def _prune(breakpoint: gdb.Breakpoint) -> None:
    if not _is_by_source(breakpoint):
        return
    locations = breakpoint.locations
    addresses = [location.address for location in locations]
    if _seen.get(breakpoint.number) == addresses:
        return
    is_new = breakpoint.number not in _seen
    _seen[breakpoint.number] = addresses
    program = session.loaded().program
    wanted: list[gdb.BreakpointLocation] = []
    unwanted: list[gdb.BreakpointLocation] = []
    for location in locations:
        place = program.place(location.address)
        if place is not None and place.origin == Origin.SOURCE:
            handover.prefer_ours(place)
            line = location.source[1] if location.source else 0
            (wanted if _starts_line(place, location.address, line) else unwanted).append(location)
    asked = _LINE.search(breakpoint.location or "")
    if wanted and asked:
        for location in (*unwanted, *wanted):
            if location.enabled != (location in wanted):
                location.enabled = location in wanted
        _, line = wanted[0].source or ("", 0)
        place = program.place(wanted[0].address)
        if is_new and place and place.location and line != int(asked[1]):
            where = f"{place.name} at {place.location._replace(line=line)}"
            say(f"line {asked[1]} has no code of its own; breaking in {where}")


def any_by_name() -> bool:
    """Whether a breakpoint is on one of the functions that we name."""
    program = session.loaded().program
    return any(
        program.place(location.address)
        for breakpoint in gdb.breakpoints()
        if _is_by_source(breakpoint) and not _LINE.search(breakpoint.location or "")
        for location in breakpoint.locations
    )


def line_starts_among(addresses: set[int]) -> frozenset[int]:
    """Of the addresses that gdb found for a location, those that a breakpoint would keep."""
    program = session.loaded().program
    kept = set()
    for address in addresses:
        place = program.place(address)
        if (
            place is None
            or place.index.is_target(address - place.bias)
            or _starts_line(place, address, gdb.find_pc_line(address).line)
        ):
            kept.add(address)
    return frozenset(kept or addresses)


def _starts_line(place: Place, address: int, line: int) -> bool:
    index, address = place.index, address - place.bias
    return any(
        index.stop_purposes[stop] & FOR_BREAK
        and split_position(index.stop_positions[stop])[1] == line
        for stop in index.stops_between(address, address + 1)
    )


@contained
def pause(event: object = None) -> None:
    """gdb is about to look breakpoints up again, before it has our names or every library.

    It would give up on those that it cannot find, but lets a disabled one wait.
    """
    for breakpoint in gdb.breakpoints():
        if _is_by_source(breakpoint) and breakpoint.enabled:
            _paused.append(breakpoint)
            breakpoint.enabled = False


def _file_loaded(event: gdb.NewObjFileEvent) -> None:
    if event.new_objfile.owner is None:
        names_restored()


def names_restored() -> None:
    while _paused:
        breakpoint = _paused.pop()
        if breakpoint.is_valid():
            breakpoint.enabled = True

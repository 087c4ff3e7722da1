"""The exact source span of an address, from GHC's source notes. They are read only when shown."""

from __future__ import annotations

import os

from gdb_ext.binary.dwarf_lines import split_position
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import MappedSpans, Procedures, facts_of, units_of
from gdb_ext.haskell.readers.dwarf_procedures import SourceNote, shapes_at
from gdb_ext.index.columns import find_row
from gdb_ext.index.schema import Location
from gdb_ext.model.image import Place

_MAX_NESTING = 20


def span_of(place: Place, start: Location | None) -> Location | None:
    """Return `start` with its end, if a note of this procedure or an enclosing one begins there."""
    if start is None:
        return None
    mapped = place.part.read(MappedSpans)
    address = place.part.line_range_addresses[place.line_range]
    row = find_row(mapped.mapped_line_range, address)
    if row is not None:
        _, end_line, end_column = split_position(mapped.mapped_end[row])
        return start._replace(end_line=end_line, end_column=end_column)
    if not facts_of(place.part)["has_notes"]:
        return start
    current: Place | None = place
    for _ in range(_MAX_NESTING):
        if current is None:
            break
        ends = [
            (note.end_line, note.end_column)
            for note in _notes(current)
            if (note.line, note.column) == (start.line, start.column)
            and os.path.normpath(note.file) == start.file.name
        ]
        if ends:
            end_line, end_column = max(ends)
            return start._replace(end_line=end_line, end_column=end_column)
        current = _parent(current)
    return start


def _parent(place: Place) -> Place | None:
    routine = place.part.routine_at(place.part.read(Procedures).parent[place.routine])
    return None if routine is None else Place(place.image, place.part, place.bias, routine, 0)


def _notes(place: Place) -> list[SourceNote]:
    columns, routine = place.part.read(Procedures), place.routine
    start, end = columns.info_start[routine], columns.info_end[routine]
    if not end:
        return []
    unit = units_of(place.part)[columns.unit[routine]]
    try:
        shapes = shapes_at(place.image.debug, unit.abbreviations_at)
        data = place.image.debug.part(".debug_info", unit.offset + start, end - start)
        blocks = shapes.blocks(data, shapes.procedure(data, 0, len(data)))
    except BadDataError:
        return []
    return [note for block in blocks for note in block.notes]

"""Reads the procedures of a unit that the linker has kept."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import LineTable, read_line_table
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.haskell.readers.dwarf_procedures import Procedure, Shapes, shapes_at


class UnitProcedures(NamedTuple):
    shapes: Shapes
    lines: LineTable
    procedures: list[Procedure]
    references: list[int]  # Where in .debug_info the unit's entries refer to one another.


def read_procedures(binary: Binary, header: Header) -> UnitProcedures:
    debug, references = binary.debug, list[int]()
    shapes = shapes_at(debug, header.unit.abbreviations_at)
    lines = read_line_table(debug, header.unit.number(dwarf.AT_STMT_LIST) or 0)
    data = debug.data(".debug_info")
    listed = shapes.procedures(data, header.unit, lines, binary.alignment, references)
    # The gold linker leaves discarded code in the debug data, just above address zero.
    linked = [procedure for procedure in listed if procedure.entry >= binary.code.start]
    return UnitProcedures(shapes, lines, linked, references)

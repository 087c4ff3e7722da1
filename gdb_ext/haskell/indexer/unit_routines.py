"""Turns the procedures of a unit into the index's routines, and their rows of `Procedures`."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.haskell.index_schema import Part
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import ProcedureTree, Unit
from gdb_ext.haskell.indexer.gaps import SMALLEST_GAP, Extent
from gdb_ext.haskell.indexer.stops import StopFinder
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.index.builder import Routine


def extents_of(header: Header, routines: list[Routine]) -> Iterator[Extent]:
    """Yield an extent for each run of sorted routines. Each is extended over any padding."""
    first = 0
    for number, routine in enumerate(routines):
        following = routines[number + 1] if number + 1 < len(routines) else None
        if following and 0 <= following.start - routine.end < SMALLEST_GAP:
            routine.end = following.start
            continue
        start, leading = routines[first].start, routines[first:number]
        yield Extent(start, routine.end, routine, header.package, header.module, leading)
        first = number + 1


def links_of(
    procedure: ProcedureTree,
    unit: dwarf.CompilationUnit,
    unit_number: int,
    finder: StopFinder,
    namer: Namer,
    part: Part,
) -> tuple[int, ...]:
    """Return a procedure's row of `Procedures`."""
    entry = procedure.blocks[0]
    parent = entry.parent.owner.entry if entry.parent else 0
    is_head = namer.heads.get(entry.name, 0 if parent else entry.position) == entry.position
    is_binding = (is_head and entry in finder.entered) or not (
        parent or procedure.dwarf.is_anonymous
    )
    return (
        unit_number,
        procedure.dwarf.offset - unit.offset,
        procedure.dwarf.end_at - unit.offset,
        parent,
        procedure.action,
        procedure.is_continuation,
        is_binding,
        int(part),
    )


def starts_binding(procedure: ProcedureTree, finder: StopFinder, namer: Namer) -> bool:
    """Return whether a procedure is a binding's own code, and not a lambda or a thunk within it."""
    entry = procedure.blocks[0]
    if entry.position and namer.heads.get(entry.name, entry.position) != entry.position:
        return False
    is_shared = entry.name.startswith("<")
    return entry in finder.entered or not (
        entry.parent or procedure.dwarf.is_anonymous or is_shared
    )


def parts_of(unit: Unit, bindings: set[ProcedureTree]) -> dict[ProcedureTree, Part]:
    """Return the `Part` of each procedure for which that is not `OTHER`."""
    parts = dict.fromkeys(bindings, Part.WHOLE)
    for procedure in unit.parents_first:
        parent = procedure.blocks[0].parent
        is_in_body = parent and (parts.get(parent.owner) is Part.WHOLE or parent.inlined_at)
        if is_in_body and (procedure.is_bound or procedure.is_action):
            parts.setdefault(procedure, Part.STATEMENT if procedure.is_action else Part.WHOLE)
    return parts

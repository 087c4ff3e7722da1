"""What indexing a unit gives. It is plain data, so that a forked process can send it back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypedDict

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.haskell.index_schema import Part, Procedures
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import ProcedureTree, Unit
from gdb_ext.haskell.indexer.stops import StopFinder
from gdb_ext.haskell.indexer.symbol_table import SMALLEST_GAP, Extent
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.index.builder import LineRange, Packed, Routine, pack

# A run of routines with no gap between them. The fields are the run's start; the entry, end,
# symbol, line ranges and links of its last routine; and the fields of a `Packed` with any others.
Run = tuple[
    int,
    tuple[int, int, str, list[LineRange], tuple[int, ...]],
    tuple[dict[str, bytes], list[str], list[str]] | None,
]


class UnitResult(TypedDict):
    runs: list[Run]
    continuations: list[tuple[int, int]]  # As `static_continuations` yields them.
    unplaced: list[int]  # The return addresses of the calls whose line is unknown.
    stops: list[tuple[int, int, int]]
    targets: dict[str, list[int]]  # A function that has no start here has an empty list.
    aliases: dict[str, set[str]]  # The shorter names that `break` takes for each binding.
    scopes: list[Any]  # As the builder has them, but with plain tuples for variables.
    has_notes: bool
    has_blocks: bool
    source: str  # The path of the unit's source, if that matches the binary.
    lacks_source: bool
    record_at: int | None  # The offset of the unit's record in .debug_fun.
    unusable: list[str]  # The paths at which sources were missing, or did not match.


def extents_of(header: Header, group: int, result: UnitResult) -> Iterator[Extent]:
    """Yield an extent for each run of a unit, whose own file has the number `group`."""
    for start, (entry, end, symbol, line_ranges, links), rest in result["runs"]:
        last = Routine(entry - 1, entry, end, header.origin, symbol, group)
        last.line_ranges, last.links = line_ranges, links
        last.preceded_by = Packed(*rest) if rest else None
        yield Extent(start, end, last, header.package, header.module)


def runs_of(routines: list[Routine]) -> Iterator[Run]:
    """Yield sorted routines as runs. Each routine is extended over any padding after it."""
    first = 0
    for number, routine in enumerate(routines):
        following = routines[number + 1] if number + 1 < len(routines) else None
        if following and 0 <= following.start - routine.end < SMALLEST_GAP:
            routine.end = following.start
            continue
        last = routine.entry, routine.end, routine.symbol, routine.line_ranges, routine.links
        rest = pack(routines[first:number], Procedures._fields)[:] if first < number else None
        yield routines[first].start, last, rest
        first = number + 1


def links_of(
    procedure: ProcedureTree,
    unit: dwarf.CompilationUnit,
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
        procedure.dwarf.offset,
        procedure.dwarf.end_at,
        unit.abbreviations_at,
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

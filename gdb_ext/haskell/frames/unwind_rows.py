"""How many bytes of the Haskell stack a running procedure has taken, by GHC's unwind rows."""

from __future__ import annotations

import itertools

from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import Procedures
from gdb_ext.model.image import Place


def unwind_rows(place: Place) -> list[cfi.UnwindRow]:
    """Return the rows of a procedure; none if it has none, or they are damaged."""
    if not place.part.read(Procedures).info_end[place.routine]:
        return []
    entry, entries = place.entry - place.bias, place.image.debug_frames
    # Since GHC 9.2, the rows start a byte before the entry.
    if not (offset := entries.offset_of((entry - 1, entry))):
        return []
    try:
        rows = cfi.debug_frame_entry(place.image.debug, offset).rows
    except BadDataError:
        return []
    # Around a C call, GHC describes the C stack and wrongly resets Sp's offset.
    arch = place.image.arch
    c_sp, repaired = arch.dwarf_registers.index(arch.sp), rows[:1]
    for before, row in itertools.pairwise(rows):
        touches_c_stack = row.rules.get(c_sp) != before.rules.get(c_sp)
        keeps_offset = touches_c_stack or row.cfa == before.cfa
        repaired.append(row._replace(cfa=repaired[-1].cfa) if keeps_offset else row)
    return repaired


def bytes_taken(rows: list[cfi.UnwindRow], address: int, sp: int) -> int | None:
    """Return how far above Sp the caller's frame is, at an address. `sp` is Sp's DWARF number."""
    size = None
    for start, cfa, _ in rows:
        if start <= address and isinstance(cfa, tuple) and cfa[0] == sp:
            size = cfa[1]
    return size

"""How many bytes of the Haskell stack a running procedure has taken, by GHC's unwind rows."""

from __future__ import annotations

import itertools

from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import Procedures, Unwinding
from gdb_ext.haskell.x86_64.registers import SP
from gdb_ext.model.image import Place

_HASKELL_SP, _C_SP = map(X86_64.dwarf_registers.index, (SP, X86_64.sp))
_MOVES_SP = b"\x48\x83\xc5"  # add $n, %rbp


def unwind_rows(place: Place) -> list[cfi.UnwindRow]:
    """Return the rows of a procedure; none if it has none, or they are damaged."""
    offset = place.index.read(Unwinding).rows_at[place.routine]
    if not offset or not place.index.read(Procedures).info_end[place.routine]:
        return []
    try:
        rows = cfi.debug_frame_entry(place.image.debug, offset).rows
    except BadDataError:
        return []
    # Around a C call, GHC describes rsp and wrongly resets Sp's offset, which has not changed.
    repaired = rows[:1]
    for before, row in itertools.pairwise(rows):
        touches_c_stack = row.rules.get(_C_SP) != before.rules.get(_C_SP)
        keeps_offset = touches_c_stack or row.cfa == before.cfa
        repaired.append(row._replace(cfa=repaired[-1].cfa) if keeps_offset else row)
    return repaired


def bytes_taken(rows: list[cfi.UnwindRow], address: int) -> int | None:
    """Return how far above Sp the caller's frame is, at a link-time address."""
    size = None
    for start, cfa, _ in rows:
        if start <= address and isinstance(cfa, tuple) and cfa[0] == _HASKELL_SP:
            size = cfa[1]
    return size


def may_move_sp(code: bytes) -> bool:
    return _MOVES_SP in code

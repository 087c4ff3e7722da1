"""Where an object's pointers are, for the kinds that keep them together."""

from __future__ import annotations

from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.values.closure import ARRAYS, INDIRECTIONS, MVARS, SMALL_ARRAYS, VARIABLES


def pointer_fields(heap: Heap, address: int, table: InfoTable) -> tuple[int, int]:
    """Return the slot of the first pointer, and their number; zeros for any other kind."""
    kind = table.type
    if kind in CONSTRUCTORS or kind in FUNCTIONS:
        return 0, table.pointers
    if kind in THUNKS:
        return 1, table.pointers
    if kind == ClosureType.THUNK_SELECTOR:
        return 1, 1
    if kind in INDIRECTIONS or kind in VARIABLES:
        return 0, 1
    if kind in MVARS:
        return layout.MVAR_VALUE // WORD, 1
    if kind in ARRAYS:
        return 2, heap.slot(address, 0)
    if kind in SMALL_ARRAYS:
        return 1, heap.slot(address, 0)
    return 0, 0

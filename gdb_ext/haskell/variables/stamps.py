"""The stamp of a pointer, which changes at each collection. gdb and Python work out the same."""

from __future__ import annotations

from gdb_ext.binary import dwarf_expressions as dwarf
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.layout import GENERATION_COLLECTIONS, GENERATION_TO
from gdb_ext.index.schema import POINTER_BITS
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.variables import STAMP_COUNT_MASK, STAMP_FIXED_BITS

_YOUNGEST = "g0"
# A collection is counted only in the oldest generation that it takes. A loop over all of them
# would hang gdb on damaged memory, so this many are added up. The oldest one leads to itself.
_GENERATIONS = 6


def current_stamp(program: Program, memory: Memory) -> int:
    """Return the stamp that a pointer would get now; zero if the runtime does not tell."""
    try:
        generation, count = memory.word(program.symbol(_YOUNGEST)), 0
        for _ in range(_GENERATIONS):
            count += memory.unsigned(generation + GENERATION_COLLECTIONS, 4)
            generation = memory.word(generation + GENERATION_TO)
    except BadDataError:
        return 0
    return count << 1 & STAMP_COUNT_MASK | STAMP_FIXED_BITS


def stamping_code(image: Image) -> bytes:
    """Return the DWARF that stamps the word on top, with zero if the runtime is in another file."""
    code = dwarf.constant((1 << POINTER_BITS) - 1) + dwarf.AND
    youngest = image.symbol(_YOUNGEST)
    if youngest is None:
        return code
    code += dwarf.address(youngest[0]) + dwarf.DEREF
    count_of_one = dwarf.DUP + dwarf.plus(GENERATION_COLLECTIONS) + dwarf.deref(4) + dwarf.SWAP
    code += (count_of_one + dwarf.plus(GENERATION_TO) + dwarf.DEREF) * _GENERATIONS + dwarf.DROP
    code += dwarf.PLUS * (_GENERATIONS - 1) + dwarf.constant(1) + dwarf.SHIFT_LEFT
    code += dwarf.constant(STAMP_COUNT_MASK) + dwarf.AND
    code += dwarf.constant(STAMP_FIXED_BITS) + dwarf.OR
    return code + dwarf.constant(POINTER_BITS) + dwarf.SHIFT_LEFT + dwarf.OR

"""DWARF that hands gdb the word on top of the stack as a value that cannot be assigned.

gdb writes nothing to a piece that is a computed value, but does not say so. So each word also has a
piece of no bytes in memory. gdb reports the write to that, and the debugger then tells the user.
"""

from __future__ import annotations

from gdb_ext.binary.dwarf_expressions import (
    DUP,
    SHIFT_RIGHT,
    STACK_VALUE,
    bit_piece,
    constant,
    piece,
)
from gdb_ext.model.variables import ASSIGNED_ADDRESS


def _low_half(parts: int) -> bytes:
    """Leave the high half on top. gdb skips an empty piece at either end of a value."""
    alarm = constant(ASSIGNED_ADDRESS + parts - (1 << 64)) + piece(0)
    return DUP + STACK_VALUE + piece(4) + alarm + constant(32) + SHIFT_RIGHT


def read_only(parts: int = 0) -> bytes:
    """Return the pieces of a word. `parts` is the number of further words in the same value."""
    return _low_half(parts) + STACK_VALUE + piece(4)


# The next two expressions need the word to be alone on the stack, as a piece is optimised out only
# if the stack is empty. gdb refuses to compute with a value that has any such piece. gdb still
# calls a printer if that piece has no bits, but forgets the piece when it takes a member from a
# kept structure.
UNEVALUATED = (
    _low_half(0) + STACK_VALUE + bit_piece(31) + piece(0) + constant(0) + STACK_VALUE + bit_piece(1)
)
UNEVALUATED_FIELD = _low_half(0) + STACK_VALUE + piece(3) + piece(1)

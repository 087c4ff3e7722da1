"""How a debugger and a language share the work of showing a source variable.

The symbol file gives each such variable a typedef of a *key*: a typedef whose name tells the
language how to read the variable's contents.

gdb keeps values, as `$1` or `$kept`, while the collector moves what they point to. So the top bits
of a pointer hold a *stamp*, which changes at each collection. Zero is no stamp.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

from gdb_ext.model.memory import Memory

if TYPE_CHECKING:
    from collections.abc import Callable

    from gdb_ext.model.values import Value

KEY_PREFIX = "fun-gdb key "
# A stamp has two bytes, and a record's field keeps only the low byte. Each byte has one bit that is
# always set, so that neither reads as zero.
STAMP_COUNT_MASK, STAMP_FIXED_BITS = 0x3FFF, 0x4001
# An assignment makes gdb report an empty write for each word of the variable. Its address is this
# one, plus the number of words that are still to come.
ASSIGNED_ADDRESS = 0xF09DB << 44
GONE = "gone: the program has run on, and the collector may have moved this value"
# The constants of `fingerprint`, which gdb also computes, in DWARF. They keep each product within
# 63 bits, since gdb 14 to 17 lose the sign of one that overflows.
FINGERPRINT_BITS, FINGERPRINT_FACTOR, FINGERPRINT_SHIFT = 32, 0x5851F42D, 16
FINGERPRINT_MASK = (1 << FINGERPRINT_BITS) - 1


def fingerprint(slot: int, pc: int, heap_pointer: int) -> int:
    """Return a number by which a variable's contents can say which frame it was read in.

    The heap pointer tells a frame from that of an earlier call in the same place.
    """
    mixed = 0
    for part in (slot, pc, heap_pointer):
        low_bits = (mixed + part) & FINGERPRINT_MASK
        mixed = (low_bits * FINGERPRINT_FACTOR) >> FINGERPRINT_SHIFT
    return mixed & FINGERPRINT_MASK


class Contents(NamedTuple):
    """What gdb holds for a source variable."""

    word: int | None  # None if the variable is a number, and `number` holds it.
    number: float = 0  # The evaluated number, or else the C struct's field after the word.


class FrameView(NamedTuple):
    """A frame that is really on the stack, and not one that its code was inlined into."""

    address: int  # The code address at which the frame is looked up.
    slot: int  # The frame's address on the language's stack.
    register: Callable[[str], int | None]


class Reading(NamedTuple):
    value: Value
    doubt: str = ""  # A mark to show beside the value, if it is not certain.
    is_lost: bool = False  # Whether the value is no longer there, so that forcing cannot help.


class Origins(Protocol):
    """Says where and when a variable's contents were read."""

    def frame_with(self, wanted: int, /) -> FrameView | None:
        """Return the frame that has a fingerprint, if it is still on the stack."""

    def unstamped(self, word: int) -> int | None:
        """Return a pointer without its stamp; None if the collector may have moved it since."""


class VariableAccess(Protocol):
    heap_pointer: str  # The register that goes into a fingerprint.

    def read(self, memory: Memory, key: str, contents: Contents, origins: Origins) -> Reading:
        """Return the value of a variable whose type has a key, from what gdb holds for it."""

    def stamp(self, memory: Memory) -> int:
        """Return the stamp of a pointer that is read now."""

    def advice(self, address: int) -> str:
        """Return how to get the source variables of some code that lacks them, or nothing."""

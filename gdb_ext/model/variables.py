"""How a debugger and a language share the work of showing a source variable.

The symbol file gives each such variable a typedef of a *key*: a typedef whose name tells the
language how to read the variable's contents.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gdb_ext.model.memory import Memory

if TYPE_CHECKING:
    from gdb_ext.model.values import Value

KEY_PREFIX = "fun-gdb key "
FINGERPRINT_BITS, FINGERPRINT_SHIFT = 40, 11


def fingerprint(slot: int, pc: int) -> int:
    """Return a number by which a variable's contents can say which frame it was read in."""
    return ((slot << FINGERPRINT_SHIFT) + pc) & ((1 << FINGERPRINT_BITS) - 1)


class FrameView(NamedTuple):
    """A frame that is really on the stack, and not one that its code was inlined into."""

    address: int  # At which it is looked up.
    slot: int
    register: Callable[[str], int | None]


class Reading(NamedTuple):
    value: Value
    doubt: str = ""  # To be shown beside it.


class VariableAccess(Protocol):
    def read(
        self,
        memory: Memory,
        key: str,
        contents: list[float],
        frame_with: Callable[[int], FrameView | None],
    ) -> Reading:
        """Return a variable's value.

        `contents` has a number, the address in a reference, or the unnamed members of a structure.
        `frame_with` finds a frame by its fingerprint.
        """

    def advice(self, address: int) -> str:
        """Return how to get the source variables of some code that lacks them, or nothing."""

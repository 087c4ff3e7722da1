"""The ways in which the SML stack is found, which differ from one instruction to the next."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class Top(IntEnum):
    UNKNOWN = 0
    IN_REGISTER = 1  # The running code's frame starts at the register plus the offset.
    SAVED = 2  # It starts at the top that gcState holds.
    SAVED_CALL = 3  # It is pushed for a call to C, and ends at the top that gcState holds.
    UNSAVED_CALL = 4  # It is pushed for a call to C, and ends at the register plus the offset.
    RAISING = 5  # It is being discarded.


class StackTopRow(NamedTuple):
    """The counterpart of an unwind row."""

    top: int
    register: int = 0  # By its DWARF number.
    offset: int = 0
    word: int = 0  # In a call, what the pushed frame ends with.

"""How a language steers a source step, without knowing of the debugger that carries it out.

The debugger lets the process run until something in `Step.wait` happens, tells the step, and
repeats until the step says that it has arrived.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple, Protocol, runtime_checkable

from gdb_ext.arch.architecture import Registers
from gdb_ext.model.memory import Memory


class Mode(Enum):
    STEP = "step"
    NEXT = "next"
    FINISH = "finish"
    UNTIL = "until"
    ADVANCE = "advance"


class Wait(NamedTuple):
    addresses: frozenset[int] = frozenset()
    any_line: bool = False  # If set, wait for every line of every function.
    watch: int = 0  # The address of a word whose reading or writing is waited for.
    # Addresses to wait for instead, if the machine cannot watch.
    unless_watched: frozenset[int] = frozenset()


class Arrival(NamedTuple):
    note: str = ""  # Said before the new line is shown.
    returned: tuple[str, int] | None = None  # A type's name, as for a variable, and a word.
    returned_text: str = ""  # The value as text, if it may have moved since it was returned.


class Step(Protocol):
    wait: Wait

    def observe(self, memory: Memory, registers: Registers, watched: bool) -> Arrival | None:
        """Handle any thread that has reached an address or touched the watched word.

        Return the arrival if the step is over.
        """


@runtime_checkable
class SeeksGoals(Protocol):
    """A step for `until` or `advance`. Without this, gdb's own commands are left to do it."""

    def seek(self, goals: frozenset[int]) -> None:
        """Set the addresses to run to, before anything is observed."""


@runtime_checkable
class CallsC(Protocol):
    """A step that can enter C functions."""

    def c_callees(self) -> frozenset[int]:
        """Return the functions that code with debug data calls directly."""

"""How a language steers a source step, without knowing of the debugger that carries it out.

The debugger lets the process run until something in `Step.wait` happens, tells the step, and
repeats until the step says that it has arrived.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.model.memory import Memory


class Mode(Enum):
    STEP = "step"
    NEXT = "next"
    FINISH = "finish"
    UNTIL = "until"
    ADVANCE = "advance"


class Wait(NamedTuple):
    """The events at which the debugger must stop and consult the step."""

    addresses: frozenset[int] = frozenset()
    any_line: bool = False  # If set, wait for every line of every function.
    watch: int = 0  # The address of a word whose reading or writing is waited for.
    # Addresses to wait for instead, if the machine cannot watch.
    unless_watched: frozenset[int] = frozenset()
    # For a runtime that helps with steps: bytes to write at once, and when the step is over.
    writes: tuple[tuple[int, bytes], ...] = ()
    undo: tuple[tuple[int, bytes], ...] = ()


class Arrival(NamedTuple):
    """The end of a step."""

    note: str = ""  # A message to print before the new line.
    returned: tuple[str, int] | None = None  # A type's name, as for a variable, and a word.
    returned_text: str = ""  # The value as text, if it may have moved since it was returned.


class Reach(Protocol):
    """The code that can run next. No thread gets to a line without being at one of `addresses`."""

    addresses: set[int]  # Lines, and the entries of code that may lead to more.
    c_functions: set[int]  # Addresses of C code that is within reach. Some may be false.

    def enter(self, memory: Memory, pc: int) -> bool:
        """Extend both sets for a thread that is about to run on from an address.

        Return False if that has failed, and this object is of no more use.
        """


class Step(Protocol):
    wait: Wait

    def observe(self, memory: Memory, registers: Registers, watched: bool) -> Arrival | None:
        """Handle any thread that has reached an address or touched the watched word.

        Return the arrival if the step is over.
        """

    @property
    def seek(self) -> Callable[[frozenset[int]], None] | None:
        """Sets the addresses that `until` or `advance` runs to, before anything is observed.

        If this is None, gdb's own commands are left to do the work.
        """

    @property
    def c_callees(self) -> Callable[[], frozenset[int]] | None:
        """Lists the C functions that code with debug data calls; None if the step enters none."""

    @property
    def reach(self) -> Callable[[Memory, Registers], Reach | None] | None:
        """Finds the code that can run from a stop on. Without that, `any_line` traps every line."""

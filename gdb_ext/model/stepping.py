"""How a language steers a source step, without knowing of the debugger that carries it out.

The debugger lets the process run until something in `Step.wait` happens, tells the step, and
repeats until the step says that it has arrived.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple, Protocol

from gdb_ext.model.memory import Memory
from gdb_ext.model.native import Registers


class Mode(Enum):
    STEP = "step"
    NEXT = "next"
    FINISH = "finish"


class Wait(NamedTuple):
    addresses: frozenset[int] = frozenset()
    any_line: bool = False  # Every stop that is for stepping, however many there are.
    watch: int = 0  # A word that is read or written.


class Arrival(NamedTuple):
    note: str = ""  # Said before the new line is shown.
    returned: tuple[str, int] | None = None  # A type's name, as for a variable, and a word.
    enters_c: bool = False  # The next instruction calls C, which gdb's own `step` can enter.


class Step(Protocol):
    wait: Wait

    def observe(self, memory: Memory, registers: Registers, watched: bool) -> Arrival | None:
        """A thread, which may be any, has reached an address or touched the watched word."""

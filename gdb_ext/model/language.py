"""What the debugger and the command line need of a language."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from gdb_ext.index.reader import Location
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.frames import Frame, Segment
from gdb_ext.model.image import Image, Place, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Mode, Step
from gdb_ext.model.values import Value


class Finding(NamedTuple):
    """A line of the doctor's report."""

    topic: str
    text: str
    advice: str = ""  # What would supply the thing that is missing.
    on_load: bool = False  # Whether it matters enough to say when gdb loads the file.


class Runtime(Protocol):
    """A language's runtime within one program. It caches only what the files determine."""

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, plumbing: bool
    ) -> Segment | None:
        """The frames that start with these registers, or None if they are in other code."""

    def begin_step(self, mode: Mode, memory: Memory, registers: Registers, frame: Frame) -> Step:
        """A step from the innermost frame's registers, on behalf of the selected frame."""

    def value(self, memory: Memory, type_name: str, word: int) -> Value | None:
        """What a word of one of the language's variable types stands for; None for other types."""


@runtime_checkable
class NamesValues(Protocol):
    """A runtime whose values can be asked for by name."""

    def top_level(self, memory: Memory, name: str) -> tuple[int, str] | None:
        """The address of a top-level value, and any doubt about it."""

    def origin_of(self, value: Value) -> str:
        """The value's type and where it was allocated, if the program records that."""


@runtime_checkable
class Schedules(Protocol):
    """A runtime with threads of its own."""

    def is_scheduling(self, pc: int) -> bool: ...


class Language(Protocol):
    name: str
    dwarf_language: int
    value_type: str  # The type, as for a variable, of a plain pointer into its heap.
    lexer: str  # Its name in Pygments.

    def build_index(self, image: Image, progress: Callable[[float], None]) -> bytes: ...

    def runtime(self, program: Program) -> Runtime: ...

    def findings(self, image: Image) -> list[Finding]: ...

    def span(self, place: Place) -> Location | None:
        """The exact expression at a place, as far as the debug data tells."""

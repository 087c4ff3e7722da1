"""What the debugger and the command line need of a language. They import none directly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.model.frames import Frame
from gdb_ext.model.image import Image, Program, SourceLanguage
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Unwinder

if TYPE_CHECKING:
    from gdb_ext.model.describe import Description
    from gdb_ext.model.exceptions import ExceptionAccess
    from gdb_ext.model.profile import Profiling
    from gdb_ext.model.stepping import Mode, Step
    from gdb_ext.model.threads import ThreadAccess
    from gdb_ext.model.values import Value
    from gdb_ext.model.variables import VariableAccess

# Reports a failure after which the work goes on, such as one in a user's printer.
Report = Callable[[InspectError], None]


class Finding(NamedTuple):
    """A line of the doctor's report."""

    topic: str
    text: str
    advice: str = ""  # What would supply the thing that is missing.
    on_load: bool = False  # Whether it matters enough to say when gdb loads the file.


class NameAccess(Protocol):
    """Finds values by their source names."""

    def top_level(self, name: str) -> int | None:
        """Return the address of a top-level value."""

    def origin_of(self, memory: Memory, value: Value) -> str:
        """Return the value's type and where it was allocated, if the program records that."""


class LocationAccess(Protocol):
    """Checks breakpoint locations. Both methods raise InspectError to say why one cannot work."""

    def function(self, name: str) -> str:
        """Return the full name of the function that a short name stands for."""

    def require_line(self, file: str, line: int) -> None: ...


class HistoryAccess(Protocol):
    """A record of calls that the runtime keeps apart from the stack, so that it has tail calls."""

    title: str

    def calls(self, memory: Memory, registers: Registers) -> list[Description]:
        """Return the calls that led to the code with some registers, innermost first."""


class Runtime(Unwinder, Protocol):
    """A language's runtime within one program. It caches only what the files determine.

    A property is None where the language lacks that feature.
    """

    def begin_step(self, mode: Mode, memory: Memory, registers: Registers, frame: Frame) -> Step:
        """Plan a step for the selected frame, given the registers of the innermost one."""

    def value(self, memory: Memory, type_name: str, word: int) -> Value | None:
        """Return what a word of one of the language's variable types stands for, or else None."""

    def caveats(self, addresses: Sequence[int]) -> list[str]:
        """Return how a breakpoint on a function will differ from one that fires at each call."""

    def freed_stacks(self, memory: Memory) -> list[range]:
        """Return the stacks that the function at `teardown_location` is about to free."""

    @property
    def history(self) -> HistoryAccess | None: ...

    @property
    def threads(self) -> ThreadAccess | None: ...

    @property
    def exceptions(self) -> ExceptionAccess | None: ...

    @property
    def names(self) -> NameAccess | None: ...

    @property
    def variables(self) -> VariableAccess | None: ...

    @property
    def locations(self) -> LocationAccess | None: ...


class Language(SourceLanguage, Protocol):
    raise_location: str  # For gdb's `break`. An editor may ask before any program is loaded.
    teardown_location: str  # The function that frees the stacks before `exit`, if there is one.

    def build_index(self, image: Image, progress: Callable[[float], None]) -> bytes: ...

    def build_excerpt(self, image: Image, addresses: Sequence[int]) -> bytes | None:
        """Return an index that names and places just some addresses, if that saves much time."""

    def runtime(self, program: Program, report: Report) -> Runtime: ...

    def profiling(self, depth: int) -> Profiling:
        """Return the language's part in one recording, which reads `depth` frames of a stack."""

    def findings(self, image: Image) -> list[Finding]: ...

    def is_plain_library(self, image: Image) -> bool:
        """Return whether a file is an installed library that has nothing to report."""

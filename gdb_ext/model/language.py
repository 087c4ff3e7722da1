"""What the debugger and the command line need of a language. They import none directly.

An optional feature is a property that is None in a language that lacks it. Where the property's
type is a `Callable`, a language that has the feature simply defines a method of that name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.errors import InspectError
from gdb_ext.model.frames import Frame
from gdb_ext.model.image import Image, Program, SourceLanguage
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Unwinder

if TYPE_CHECKING:
    from gdb_ext.index.builder import Indexer
    from gdb_ext.model.describe import Description
    from gdb_ext.model.evaluation import Evaluator
    from gdb_ext.model.exceptions import ExceptionAccess
    from gdb_ext.model.failures import FailureWatcher
    from gdb_ext.model.past import PastAccess
    from gdb_ext.model.profile import Profiling
    from gdb_ext.model.stepping import Mode, Step
    from gdb_ext.model.threads import ThreadAccess
    from gdb_ext.model.values import Value
    from gdb_ext.model.variables import VariableAccess
    from gdb_ext.model.watching import WatchAccess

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
        """Return the full name of the function that a short name refers to."""

    def require_line(self, file: str, line: int) -> None:
        """Check that a breakpoint on a line could stop."""


class HistoryAccess(Protocol):
    """A record of calls that the runtime keeps apart from the stack, so that it has tail calls."""

    title: str

    def calls(self, memory: Memory, registers: Registers) -> list[Description]:
        """Return the calls that led to the code that has these registers, innermost first."""


class Runtime(Unwinder, Protocol):
    """A language's runtime within one program. It caches only what the files determine."""

    def begin_step(self, mode: Mode, memory: Memory, registers: Registers, frame: Frame) -> Step:
        """Plan a step for the selected frame, given the registers of the innermost one."""

    def value(self, memory: Memory, type_name: str, word: int) -> Value | None:
        """Return the value in a word of a variable's type; None for another language's type."""

    @property
    def caveats(self) -> Callable[[Sequence[int]], list[str]] | None:
        """Given a breakpoint's addresses, lists how it differs from one that fires at each call."""

    @property
    def freed_stacks(self) -> Callable[[Memory], list[range]] | None:
        """Lists the stacks that the function at `teardown_location` is about to free."""

    @property
    def heap_access(self) -> Callable[[], Any] | None:
        """Makes the `HeapAccess` of heap/access.py, a type that the model may not import."""

    @property
    def history(self) -> HistoryAccess | None: ...

    @property
    def past(self) -> PastAccess | None: ...

    @property
    def threads(self) -> ThreadAccess | None: ...

    @property
    def exceptions(self) -> ExceptionAccess | None: ...

    @property
    def failure_watcher(self) -> Callable[[FailureWatcher | None], FailureWatcher] | None:
        """Makes a watcher of tests, which carries on from an earlier one of the same process."""

    @property
    def names(self) -> NameAccess | None: ...

    @property
    def variables(self) -> VariableAccess | None: ...

    @property
    def locations(self) -> LocationAccess | None: ...

    @property
    def watching(self) -> WatchAccess | None: ...


class Language(SourceLanguage, Protocol):
    raise_location: str  # For gdb's `break`. An editor may ask before any program is loaded.

    @property
    def nan_location(self) -> str | None:
        """Where a program that keeps a record of its past reports a NaN, for gdb's `break`."""

    @property
    def failure_location(self) -> str | None:
        """All the places at which a test may turn out to have failed, for gdb's `break`."""

    @property
    def teardown_location(self) -> str | None:
        """The runtime's function that frees the stacks before `exit`."""

    def preload(self, arch: Architecture) -> None:
        """Import what it takes to show frames and values. This runs in a thread."""

    def indexer(self, image: Image) -> Indexer: ...

    @property
    def evaluator(self) -> Callable[[Callable[[str], None]], Evaluator] | None:
        """Makes the evaluator of the language's expressions, given a way to print a notice."""

    def runtime(self, program: Program, report: Report) -> Runtime: ...

    def profiling(self, depth: int) -> Profiling:
        """Return the language's part in one recording, which reads `depth` frames of a stack."""

    def findings(self, image: Image) -> list[Finding]:
        """Return the lines of the doctor's report on a file."""

    def is_plain_library(self, image: Image) -> bool:
        """Return whether a file is an installed library that has nothing to report."""

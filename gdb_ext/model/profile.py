"""What the profiler and a language exchange. profiler/ takes the samples and counts them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from itertools import groupby
from typing import NamedTuple, Protocol, runtime_checkable

from gdb_ext.arch.architecture import MIN_PAGE_SIZE
from gdb_ext.errors import MemoryFaultError
from gdb_ext.index.schema import Location
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory, Reader
from gdb_ext.model.trace import Unwinder

TOO_DEEP = "<deeper frames>"  # Stands for the frames beyond the depth that a sample reads.


class Activity(Enum):
    """What a thread's time is spent on."""

    LANGUAGE = "language"
    FOREIGN = "foreign code"
    COLLECTOR = "garbage collector"
    RUNTIME = "runtime"
    KERNEL = "kernel"
    WAITING = "waiting"


class ProfileFrame(NamedTuple):
    name: str
    location: Location | None
    activity: Activity
    is_own: bool = False  # Whether the code is the program's own, and not a library's.


class ProfileStack(NamedTuple):
    calls: tuple[ProfileFrame, ...]  # Outermost first.
    activity: Activity

    def functions(self) -> list[ProfileFrame]:
        """Return the calls, keeping only the innermost of each run of calls to one function."""
        return [list(run)[-1] for _, run in groupby(self.calls, key=lambda call: call.name)]


class SampledMemory(Memory):
    """Memory of which some was read while a thread stood still, and the rest after it went on."""

    def __init__(self, reader: Reader, is_constant: Callable[[int], bool]) -> None:
        super().__init__(self._read_now)
        self.is_paused = True
        self.late: list[int] = []  # Addresses read after the pause, when they may have changed.
        self._read_process = reader
        self._is_constant = is_constant
        self._refuses_late = False

    def keep(self, start: int, end: int) -> None:
        """Copy a range with one read, for use after the pause."""
        start -= start % MIN_PAGE_SIZE
        data = self._read_process(start, end - start + -end % MIN_PAGE_SIZE)
        for at in range(0, len(data), MIN_PAGE_SIZE):
            self._pages[start + at] = data[at : at + MIN_PAGE_SIZE]

    def keep_pages(self, addresses: Iterable[int]) -> None:
        """Copy the pages that hold some addresses."""
        for start in {address & -MIN_PAGE_SIZE for address in addresses}.difference(self._pages):
            self._page(start)

    def refuse_late(self) -> None:
        """Forget what was read after the pause, and fail any further such read."""
        self._refuses_late = True
        for address in self.late:
            self._pages.pop(address, None)

    def read_again(self, address: int, size: int) -> bytes:
        """Return what the process holds now, whatever was copied."""
        return self._read_process(address, size)

    def _read_now(self, address: int, size: int) -> bytes:
        first = address - address % MIN_PAGE_SIZE
        if not self.is_paused:
            starts = range(first, address + size, MIN_PAGE_SIZE)
            kept = [self._pages.get(start, b"") for start in starts]
            if all(kept):
                return b"".join(kept)[address - first : address - first + size]
            if not self._is_constant(address):
                if self._refuses_late:
                    raise MemoryFaultError(address)
                self.late.append(address)
        return self._read_process(address, size)


class Processors(NamedTuple):
    """What a process has to run on."""

    allowed: int  # By its affinity.
    quota: float | None  # By its cgroup, in processors.
    running_seconds: float  # How long its threads have run, and have waited for a processor.
    waiting_seconds: float


class Diagnosis(NamedTuple):
    """Why a runtime takes much of a program's time."""

    text: str
    cure: str
    is_inferred: bool = False


class RuntimeWatch(Protocol):
    """Follows a runtime's own counters through the recording of one process."""

    def note(self, program: Program, read: Reader, weight: int) -> None:
        """Take note of a sample, while its thread stands still."""

    def look(self, program: Program, read: Reader, processors: Processors) -> None:
        """Look at the running process. This is called a few times a second."""

    def diagnoses(self, activities: Mapping[Activity, int], rate: float) -> list[Diagnosis]:
        """Return what is wrong, given the process's number of samples in each activity."""


@runtime_checkable
class WatchesRuntime(Protocol):
    """A `Profiling` that can explain the time of its collector."""

    def watch(self) -> RuntimeWatch: ...


class Profiling(Protocol):
    """A language's part in one recording."""

    def unwinder(self, program: Program) -> Unwinder:
        """Return an unwinder for samples. It may stop early, with the problem TOO_DEEP.

        Its memory is a `SampledMemory`, and its batches are read after the thread is resumed.
        """

    def activity_of(self, image: Image, function: str, address: int) -> Activity:
        """Return whether a C function is the collector's, the runtime's, or foreign code."""

    def hooked_by(self, function: str) -> str:
        """Return the runtime's function that a debug build's hook stands in for; else nothing."""

    def knows_collector(self, image: Image) -> bool:
        """Return whether a file has the symbols that tell the collector from the runtime."""

    def advice(self, stacks: Mapping[ProfileStack, int]) -> Iterator[str]:
        """Given each stack's count of samples, yield lines on how to make the program faster."""

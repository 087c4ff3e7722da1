"""What the profiler and a language exchange. profiler/ takes the samples and counts them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple, Protocol, runtime_checkable

from gdb_ext.arch.architecture import MIN_PAGE_SIZE, Registers
from gdb_ext.errors import BadDataError, MemoryFaultError
from gdb_ext.index.schema import Location
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory, Reader
from gdb_ext.model.trace import Unwinder

TOO_DEEP = "<deeper frames>"  # Stands for the frames beyond the depth that a sample reads.
_PAGE_MASK = (1 << 63) - MIN_PAGE_SIZE  # It also keeps a damaged pointer within a word's range.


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


class NotCopiedError(Exception):
    """A walk needs memory that was not copied, and that may have changed since the sample.

    It is no `InspectError`, because an unwinder would take that for damage, and try a guess.
    """


class Stage(Enum):
    """How far a sample has got, which decides what becomes of a read that the copy lacks."""

    PAUSED = auto()  # The thread stands still, so anything may be read.
    WALKING = auto()  # It runs again, and the stack has yet to be walked. Only constants are read.
    NAMING = auto()  # Objects on the heap are read too, and noted in `late`.


class SampledProcess(NamedTuple):
    read: Reader
    # Given a thread, and the start and size of each range, returns their bytes up to a fault.
    read_ranges: Callable[[int, list[int]], memoryview]
    is_static: Callable[[int], bool]  # Whether an address is in one of the program's files.
    is_constant: Callable[[int], bool]  # Whether it is in a read-only part of one.


class SampledMemory(Memory):
    """Memory of which some was read while a thread stood still, and the rest after it went on."""

    def __init__(self, source: SampledProcess, thread: int) -> None:
        super().__init__(self._read_now)
        self.stage = Stage.PAUSED
        self.has_missed = False  # Whether a read in the pause would have failed when WALKING.
        self.late: list[int] = []  # Addresses read after the pause, when they may have changed.
        self.followed: set[int] = set()  # The pages that `copy_part` was asked for.
        self._source, self._thread, self._read_process = source, thread, source.read
        self._refuses_late = False
        self._spans: list[tuple[int, bytes]] = []  # Copies that have yet to be split into pages.

    def copy(self, start: int, end: int, others: Collection[int] = ()) -> bytes:
        """Copy a range and some other pages in the pause, and return the range's bytes.

        `settle` must follow.
        """
        into = start % MIN_PAGE_SIZE
        size = end - start + into + -end % MIN_PAGE_SIZE
        data = self._copy_with([start - into, size], size, others)
        if len(data) < size:
            data = self._read_process(start - into, size)
        self._spans.append((start - into, data))
        return data[into : into + end - start]

    def _copy_with(self, ranges: list[int], size: int, pages: Collection[int]) -> bytes:
        """Return the first `size` bytes of one read, and keep the pages that come after those."""
        for start in pages:
            ranges += start, MIN_PAGE_SIZE
        data = self._source.read_ranges(self._thread, ranges)
        for start, at in zip(pages, range(size, len(data), MIN_PAGE_SIZE), strict=False):
            self._pages[start] = data[at : at + MIN_PAGE_SIZE].tobytes()
        return data[:size].tobytes()

    def copy_part(self, address: int, size: int) -> bytes:
        """Return a few bytes in the pause, and copy their page."""
        start = address & -MIN_PAGE_SIZE
        into = address - start
        if into + size > MIN_PAGE_SIZE:
            return self._read_process(address, size)
        page = self._pages.get(start)
        if not page:
            page = self._pages[start] = self._read_process(start, MIN_PAGE_SIZE)
        self.followed.add(start)
        return page[into : into + size]

    def copy_words(self, address: int, count: int) -> Sequence[int]:
        """Return a few words in the pause, and copy their pages."""
        if address % 8:
            raise BadDataError(f"no word is at {address:#x}")
        first = min(8 * count, MIN_PAGE_SIZE - address % MIN_PAGE_SIZE)
        data = self.copy_part(address, first)
        if first < 8 * count:
            data += self.copy_part(address + first, 8 * count - first)
        return memoryview(data).cast("Q")

    def copy_pages(self, addresses: Iterable[int]) -> None:
        """Copy in the pause the pages that hold some addresses, where there are such pages."""
        wanted = {address & _PAGE_MASK for address in addresses}.difference(self._pages)
        if not wanted:
            return
        self._copy_with([], 0, wanted)
        for start in wanted.difference(self._pages):
            try:
                self._pages[start] = self._read_process(start, MIN_PAGE_SIZE)
            except MemoryFaultError:
                self._pages[start] = b""

    def settle(self) -> None:
        """Make what `copy` took readable. This can wait until the thread runs again."""
        while self._spans:
            start, data = self._spans.pop()
            for at in range(0, len(data), MIN_PAGE_SIZE):
                self._pages[start + at] = data[at : at + MIN_PAGE_SIZE]

    def keep(self, start: int, end: int) -> None:
        """See that a range is part of the copy."""
        start -= start % MIN_PAGE_SIZE
        self._spans.append((start, self._read_now(start, end - start + -end % MIN_PAGE_SIZE)))
        self.settle()

    def end_within(self, start: int, end: int) -> int:
        """Return the end of the last page of a range that has been read; zero if none has."""
        ends = (at + MIN_PAGE_SIZE for at, page in self._pages.items() if page)
        return max((at for at in ends if start < at <= end), default=0)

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
        kept = []
        for start in range(first, address + size, MIN_PAGE_SIZE):
            page = self._pages.get(start)
            if page is None:
                break
            if not page:
                raise MemoryFaultError(max(start, address))
            kept.append(page)
        else:
            return b"".join(kept)[address - first : address - first + size]
        if self.stage is Stage.NAMING:
            if not self._source.is_static(address):
                if self._refuses_late:
                    raise MemoryFaultError(address)
                self.late.append(address)
            return self._read_process(address, size)
        data = self._read_process(address, size)  # A guessed pointer may well lead nowhere.
        if not self._source.is_constant(address):
            if self.stage is Stage.WALKING:
                raise NotCopiedError
            self.has_missed = True
        return data


class SampleUnwinder(Unwinder, Protocol):
    """An unwinder whose memory is a `SampledMemory`. It may stop early, with the problem TOO_DEEP.

    Its batches are read after the thread is resumed.
    """

    def copy_ahead(self, memory: SampledMemory, registers: Registers, c_stack: bytes) -> bool:
        """Quickly copy all that `segment` will read of a thread, and return whether that was done.

        `c_stack` has been copied already, and starts at the stack pointer. May raise BadDataError.
        """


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

    def look(self, program: Program, read: Reader, processors: Processors) -> bool:
        """Look at the running process, a few times a second. Return whether to look again soon."""

    def diagnoses(self, activities: Mapping[Activity, int], rate: float) -> list[Diagnosis]:
        """Return what is wrong, given the process's number of samples in each activity."""


@runtime_checkable
class WatchesRuntime(Protocol):
    """A `Profiling` that can explain the time of its collector."""

    def watch(self) -> RuntimeWatch: ...


class Profiling(Protocol):
    """A language's part in one recording."""

    def unwinder(self, program: Program) -> SampleUnwinder: ...

    def activity_of(self, image: Image, function: str, address: int) -> Activity:
        """Return whether a C function is the collector's, the runtime's, or foreign code."""

    def hooked_by(self, function: str) -> str:
        """Return the runtime's function that a debug build's hook stands in for; else nothing."""

    def knows_collector(self, image: Image) -> bool:
        """Return whether a file has the symbols that tell the collector from the runtime."""

    def advice(self, stacks: Mapping[ProfileStack, int]) -> Iterator[str]:
        """Given each stack's count of samples, yield lines on how to make the program faster."""

"""The threads of a runtime that schedules its own, as the front ends see them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.model.descriptors import DescriptorTable
from gdb_ext.model.frames import Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Trace

# The signals that dump core, but for SIGTRAP, which debuggers use.
_FATAL_SIGNALS = (3, 4, 6, 7, 8, 11, 24, 25, 31)
_FROM_KERNEL = 0x80  # SI_KERNEL, which comes with no address.
STALL_SECONDS = 0.25  # A healthy thread pauses within microseconds of being asked.


class ThreadState(Enum):
    """The values are released, in the JSON of `fun-inspect stacks`."""

    RUNNING = "running"
    RUNNABLE = "runnable"
    MVAR = "MVar"
    STM = "STM"
    BLACK_HOLE = "black hole"
    IO = "I/O"
    DELAY = "delay"
    FOREIGN_CALL = "foreign call"
    THROW_TO = "throwTo"
    CHANNEL = "channel"
    MIGRATING = "migrating"
    UNKNOWN = "unknown"


class Mask(Enum):
    """How a thread holds off the exceptions of others. The values are released, in JSON."""

    INTERRUPTIBLE = "interruptible"
    UNINTERRUPTIBLE = "uninterruptible"


class Running(NamedTuple):
    """The OS thread that is in a thread's code, or in a C function that this code has called."""

    os_thread: int
    registers: Registers  # The registers of the thread's innermost frame in its own language.
    base: int  # As in `Segment`.
    c_frames: list[Site]  # The C functions that this frame is calling.


class Signal(NamedTuple):
    """A signal that ends a process."""

    number: int
    os_thread: int
    address: int | None = None  # The address that the processor faulted on.
    sender: int | None = None  # The id of another process that sent it.

    @staticmethod
    def if_fatal(number: int, code: int, detail: int, pid: int, os_thread: int) -> Signal | None:
        """Decode a siginfo_t, and return None if the signal does not dump core.

        `detail` is the first word after the code: an address, or a pid.
        """
        if number not in _FATAL_SIGNALS:
            return None
        if code > 0:
            return Signal(number, os_thread, detail if code != _FROM_KERNEL else None)
        sender = detail & 0xFFFFFFFF
        return Signal(number, os_thread, sender=sender if sender not in (0, pid) else None)


class Surroundings(NamedTuple):
    """What is known of a process besides its memory and registers."""

    signal: Signal | None = None
    now: int | None = None  # The time on the process's monotonic clock, in nanoseconds.
    descriptors: DescriptorTable | None = None  # Only a live process of this machine has one.


class Awaited(NamedTuple):
    """The particulars of what a thread waits for. The fields are released, as JSON keys."""

    descriptor: int | None = None
    direction: str | None = None  # "read" or "write".
    resource: str | None = None  # What the descriptor is.
    seconds_left: float | None = None
    name: str | None = None  # The name of the field or variable that holds the lock.
    structure: str | None = None  # Such as "Chan".


class ThreadInfo(Protocol):
    """One thread at one stop. There may be a million, so most of this is worked out on demand."""

    id: int
    label: str
    running: Running | None
    blocked_on: int  # The word that identifies what the thread waits on.

    @property
    def representative(self) -> ThreadInfo:
        """The first thread with the same state and stack, whose trace serves for all of them."""

    @property
    def state(self) -> ThreadState: ...

    @property
    def activity(self) -> str:
        """What the thread is doing, in words."""

    @property
    def shared_activity(self) -> str:
        """The activity without the object that is waited on, so that it fits a group of threads."""

    @property
    def wait(self) -> Awaited: ...

    @property
    def detail(self) -> str:
        """`wait` in words, to follow `activity`."""

    @property
    def mask(self) -> Mask | None: ...

    @property
    def shown_mask(self) -> Mask | None:
        """The mask, unless it is only that which a library sets for the length of this wait."""

    @property
    def capability(self) -> int: ...

    @property
    def is_main(self) -> bool: ...

    @property
    def is_helper(self) -> bool:
        """Whether the runtime started the thread for its own work."""

    def trace(self, limit: int = ...) -> Trace:
        """Return the thread's frames, after those of the C code that it is calling."""

    def user_sites(self, limit: int = ...) -> Iterator[Site]:
        """Yield the frames that are in the program's own code."""


class TracedThread(ABC):
    """What some runtimes can tell of a thread's past, beyond `ThreadInfo`."""

    @property
    @abstractmethod
    def progress_mark(self) -> Hashable:
        """A value that changes when the thread runs, and not when the collector moves it."""

    @property
    @abstractmethod
    def origin(self) -> str:
        """What can be told of where the thread was forked, in words. It may take a search."""


class Stall(NamedTuple):
    """A thread that has been asked to pause, and has yet to."""

    os_thread: int
    unchanging: tuple[tuple[int, bytes], ...]  # Addresses, and their bytes until the thread pauses.
    exit: int  # The code through which the thread leaves for the scheduler.
    findings: tuple[Cause, ...]  # What to say if the stall lasts for STALL_SECONDS.


class Cause(NamedTuple):
    """One sentence of the explanation of a hang."""

    text: str
    threads: tuple[int, ...]
    is_inferred: bool = False
    stall: Stall | None = None  # The question that the sentence leaves open.
    cure: str = ""  # What usually puts it right, as a sentence without its full stop.
    is_problem: bool = False  # False for the description of a wait, which may well be normal.
    # Given the threads at a later stop, returns what to say instead; None to say nothing.
    recheck: Callable[[ThreadList], Cause | None] | None = None


def rechecked(causes: Sequence[Cause], later: ThreadList) -> list[Cause]:
    """Return the causes as a later look at the threads leaves them."""
    revised = (cause.recheck(later) if cause.recheck else cause for cause in causes)
    return [cause for cause in revised if cause]


def settled(causes: Sequence[Cause], lasts: Callable[[Stall], bool | None]) -> list[Cause]:
    """Replace each open question with its findings, or with nothing, if `lasts` can answer it."""
    result: list[Cause] = []
    for cause in causes:
        answer = lasts(cause.stall) if cause.stall else None
        if answer is None:
            result.append(cause)
        elif answer and cause.stall:
            result += cause.stall.findings
    return result


class ThreadList(Protocol):
    problems: list[str]  # Why threads may be missing.

    @property
    def all(self) -> Sequence[ThreadInfo]:
        """The living threads, in order of id."""

    @property
    def is_held_still(self) -> bool:
        """Whether the OS threads that were given keep any others from changing the heap."""


class ThreadAccess(Protocol):
    def is_scheduling(self, pc: int) -> bool:
        """Return whether a C frame is one of those from which the scheduler is entered."""

    def prepare(self) -> None:
        """Load the code that `read` and `explain` need, so that a pause does not wait for it."""

    def id_on(self, memory: Memory, registers: Registers) -> int | None:
        """Return the thread that an OS thread is running, without reading any other."""

    def read(
        self,
        memory: Memory,
        os_threads: Mapping[int, Registers],
        around: Surroundings,
        runtime_frames: bool = False,
    ) -> ThreadList:
        """Return the threads at this stop, given the registers of each OS thread by its id."""

    def explain(self, threads: ThreadList) -> list[Cause]:
        """Return why the threads that `read` gave are not making progress, or why they die."""

    def sender(self, threads: ThreadList, target: int, os_thread: int) -> str:
        """Say who sends the exception that an OS thread is delivering to a thread."""

    def is_idle(self, sites: Sequence[Site]) -> bool:
        """Return whether an OS thread with these frames is the runtime's, and waits for work."""

"""The threads of a runtime that schedules its own, as the front ends see them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.model.frames import Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Trace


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
    MIGRATING = "migrating"
    UNKNOWN = "unknown"


class Running(NamedTuple):
    """The OS thread that is in a thread's code, or in a C function that this code has called."""

    os_thread: int
    registers: Registers  # Of the thread's innermost frame.
    base: int  # As in `Segment`.
    c_frames: list[Site]  # Those above that frame.


class ThreadInfo(Protocol):
    """One thread at one stop. There may be a million, so most of this is worked out on demand."""

    id: int
    label: str
    running: Running | None
    blocked_on: int  # The word that identifies what it waits on.

    @property
    def representative(self) -> ThreadInfo:
        """The first thread with the same state and stack, whose trace serves for all of them."""

    @property
    def state(self) -> ThreadState: ...

    @property
    def activity(self) -> str:
        """What it is doing, in words."""

    @property
    def shared_activity(self) -> str:
        """What it is doing, without naming the object that it waits on, for a group of threads."""

    @property
    def capability(self) -> int: ...

    @property
    def is_main(self) -> bool: ...

    @property
    def is_helper(self) -> bool:
        """Whether the runtime started it for its own work."""

    def trace(self, limit: int = ...) -> Trace:
        """Return its frames, after those of the C code that it is calling."""

    def user_sites(self, limit: int = ...) -> Iterator[Site]:
        """Yield the frames that are in the program's own code."""


class Cause(NamedTuple):
    """One sentence of the explanation of a hang. The fields are released, as JSON keys."""

    text: str
    threads: tuple[int, ...]
    is_inferred: bool = False


class ThreadList(Protocol):
    problems: list[str]  # Why threads may be missing.

    @property
    def all(self) -> Sequence[ThreadInfo]:
        """The living threads, in order of id."""


class ThreadAccess(Protocol):
    def is_scheduling(self, pc: int) -> bool:
        """Return whether a C frame is one of those from which the scheduler is entered."""

    def id_on(self, memory: Memory, registers: Registers) -> int | None:
        """Return the thread that an OS thread is running, without reading any other."""

    def read(
        self, memory: Memory, os_threads: Mapping[int, Registers], plumbing: bool = False
    ) -> ThreadList:
        """Return the threads at this stop, given the registers of each OS thread by its id."""

    def explain(self, threads: ThreadList) -> list[Cause]:
        """Return why the threads that `read` gave are not making progress."""

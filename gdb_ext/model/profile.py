"""What the profiler and a language exchange. profiler/ takes the samples and counts them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import groupby
from typing import NamedTuple, Protocol

from gdb_ext.index.schema import Location
from gdb_ext.model.image import Image, Program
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


class Profiling(Protocol):
    """A language's part in one recording."""

    def unwinder(self, program: Program) -> Unwinder:
        """Return an unwinder for samples. It may stop early, with the problem TOO_DEEP.

        Its memory is a `SampledMemory`, and its batches are read after the thread is resumed.
        """

    def activity_of(self, image: Image, function: str, address: int) -> Activity:
        """Return whether a C function is the collector's, the runtime's, or foreign code."""

    def knows_collector(self, image: Image) -> bool:
        """Return whether a file has the symbols that tell the collector from the runtime."""

    def advice(self, stacks: Mapping[ProfileStack, int]) -> Iterator[str]:
        """Given each stack's count of samples, yield lines on how to make the program faster."""

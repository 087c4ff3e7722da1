"""What a recording has seen of the collector. Each diagnosis is made from this alone."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.haskell.profiling.collector.counters import Flags
from gdb_ext.model.heap_report import amount
from gdb_ext.model.profile import Processors

HOW_TO_PASS = "`+RTS` needs -rtsopts; otherwise use -with-rtsopts"
DOMINANT = 0.5  # A collector with a smaller share of the time is not diagnosed.
BRIEF = 0.5  # With fewer seconds of processor time, a program may only be starting.
LARGE_HEAP = 16 << 20


class Majors(NamedTuple):
    """The major collections with one cause, as far as samples fell in them."""

    collections: int
    seconds: float  # Of processor time.


class Evidence(NamedTuple):
    flags: Flags
    processors: Processors | None  # Its times are those of the recording.
    elapsed: float
    # Processor time: in all, in the collector, and in the kernel.
    seconds: float
    collector_seconds: float
    kernel_seconds: float
    collections: int
    threads: int  # The capabilities that take part in a collection.
    allocated: int
    copied: int
    copied_by_minors: int
    promoted: int
    live: int  # After a major collection: the median over the samples.
    # Major collections: because the old generation was full, when idle, and on request.
    due: Majors
    idle: Majors
    requested: Majors
    knows_idle: bool  # Whether the last two are told apart by the runtime's own state.
    wakers: list[str]  # The threads that ran between two idle collections.

    @property
    def minor_seconds(self) -> float:
        majors = self.due.seconds + self.idle.seconds + self.requested.seconds
        return max(self.collector_seconds - majors, 0)

    @property
    def lifetime(self) -> float:
        """How many bytes are allocated, at most, while an object that is promoted stays alive."""
        if 8 * self.promoted < self.copied_by_minors:  # Most survivors die before that.
            return 0
        return self.live * self.allocated / max(self.promoted, 1)

    @property
    def opening(self) -> str:
        return f"the collector takes {self.collector_seconds / self.seconds:.0%} of the time"

    @property
    def live_text(self) -> str:
        return f"about {amount(self.live)} of live data"

    def is_much(self, seconds: float) -> bool:
        """Return whether some of the collector's time is a large part of it, and of all time."""
        return seconds >= max(0.4 * self.collector_seconds, 0.25 * self.seconds)


def size_flag(size: int) -> str:
    """Return a size as the runtime's options take it."""
    return f"{size >> 20}m" if not size % (1 << 20) else f"{size >> 10}k"

"""What a program has recorded of its own past: its history, its traces, and who built a thunk."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from gdb_ext.arch.architecture import Registers
    from gdb_ext.model.memory import Memory
    from gdb_ext.model.threads import ThreadList
    from gdb_ext.model.trace import Trace
    from gdb_ext.model.values import Limits, Value


class Call(NamedTuple):
    name: str
    note: str  # Such as `thunk`.
    arguments: Sequence[tuple[str, Value]]
    takes_more: bool = False  # Its result is a function, and may be shown after further arguments.


class Outcome(NamedTuple):
    value: Value
    is_raised: bool = False


class Entry:
    """A line, a raise, or a call with all that happened within it."""

    def __init__(self, key: Hashable, address: int) -> None:
        self.key = key  # The same in each round of a loop.
        self.address = address  # Where it is in the code.
        self.children: list[Entry] = []
        self.steps_back: int | None = None
        self.is_tail = False  # Whether its result is also that of the call around it.
        self.call: Callable[[], Call] | None = None
        self.outcome: Callable[[], Outcome] | None = None


class Stride(Enum):
    LINE = "line"
    OVER = "over"  # A line of the same call, or else of a caller.
    OUT = "out"  # A line of a caller.


class History(Protocol):
    """One thread's record. A *moment* is a number that is greater for a later one."""

    thread: int
    entries: list[Entry]
    is_complete: bool  # Whether it begins where the thread does.
    now: int  # The present. The earliest moment is zero.

    def steps_back(self, moment: int) -> int: ...

    def step(self, moment: int, direction: int, stride: Stride) -> int | None:
        """Return the next moment in the direction 1 or -1; None if the record begins before it."""

    def moments_at(
        self, addresses: Container[int], moment: int, direction: int
    ) -> Iterator[tuple[int, int]]:
        """Yield the further moments at which the thread was at an address, each with that."""

    def trace_at(self, moment: int) -> Trace:
        """Return the frames of a moment before the present."""


class Origin(NamedTuple):
    """Where a value comes from."""

    summary: str  # Such as `a thunk of Main.total`.
    address: int  # Its code; zero if it has none.
    verb: str  # What the first of the calls did, such as `built by`.
    calls: list[tuple[Call, int]]  # Each with an address, or zero. The others enclose the first.
    steps_back: int | None = None  # When that call began, if the history has it.
    forcer: tuple[Call, int] | None = None


class Returned(NamedTuple):
    """A call's result, for an expression to use."""

    function: int  # An address at the function's start.
    pointer: int  # Zero if the call has given only an action, or for a check alone.


class Recorded(NamedTuple):
    """A frame as it was recorded, in which a condition can be tested."""

    address: int
    slot: int
    returned: Returned | None


class TraceRequest(NamedTuple):
    functions: frozenset[int]  # Addresses at their starts.
    test: Callable[[Recorded], bool] | None
    uses_result: bool
    stops: bool
    sink: str  # Requests with the same sink have their calls nested in one log.
    name: str  # For the debugger to know it by.


class Drained(NamedTuple):
    lines: dict[str, list[str]]  # By sink.
    stops: list[TraceRequest]
    returned: Recorded | None  # The return that the thread has stopped at, if it is at one.


class TraceReader(Protocol):
    """Follows the traced calls of one process."""

    def drain(
        self, memory: Memory, registers: Registers, requests: Sequence[TraceRequest], limits: Limits
    ) -> Drained:
        """Return what has happened since the last time."""


class NewNan(NamedTuple):
    call: Call
    address: int
    given_in: str  # A variable that has a NaN already, if any does.
    operands: Sequence[
        tuple[int, Value]
    ]  # The values that it was computed from, by their addresses.


class PastAccess(Protocol):
    """Each method but `require` may assume `is_recorded`."""

    # For gdb's `break`.
    start_location: str  # The process is ready for `settings`.
    trace_location: str  # A trace may want to stop here.
    drain_location: str  # The trace must be read, but the process goes on.

    lengths: range  # The numbers of events that a history can keep.
    is_recorded: bool  # Whether the program keeps a record.

    def require(self) -> None:
        """Raise InspectError, with what to rebuild with, unless the program keeps a record."""

    def history(self, memory: Memory, threads: ThreadList, thread: int | None) -> History:
        """Return the record of a thread, or else of the one that ran last."""

    def origin(self, threads: ThreadList, value: Value, history: History | None) -> Origin: ...

    def forced_thunk(
        self, memory: Memory, registers: Registers, first_raise: Trace | None
    ) -> Origin | None:
        """Return the thunk that a raise comes out of. Only a rethrow has `first_raise`."""

    def functions(self, pattern: str) -> dict[int, str]:
        """Return the start and the name of each function that a name, module or pattern means."""

    def trace_reader(self, memory: Memory, earlier: TraceReader | None) -> TraceReader:
        """Return a reader of what happens from now on, which may carry on from an earlier one."""

    def new_nan(self, memory: Memory, registers: Registers) -> NewNan | None:
        """Describe a stop at the language's `nan_location`."""

    def settings(
        self, memory: Memory, requests: Sequence[TraceRequest], wants_nan: bool
    ) -> Mapping[int, tuple[bytes, bytes]]:
        """Return what to write where for these wishes, and what to put back afterwards."""

    def length_writes(self, memory: Memory, length: int) -> Mapping[int, bytes]:
        """Return what to write where for a history of so many events."""

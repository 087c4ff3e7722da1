"""Exceptions as they are raised, as the front ends see them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.model.descriptors import DescriptorTable
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import ForcingMemory, Trials
from gdb_ext.model.threads import Cause
from gdb_ext.model.trace import Trace
from gdb_ext.model.values import Certainty


class Raised(NamedTuple):
    """What is known about an exception's value."""

    # Known types are outermost first, as in SomeAsyncException, AsyncException. Inferred types are
    # those that the value may have.
    types: tuple[str, ...]
    certainty: Certainty
    message: str
    constructors: tuple[str, ...] = ()  # The value's constructor is one of these; empty if unknown.
    calls: tuple[str, ...] = ()  # The entries of a call stack that the value carries.
    made_by: int = 0  # The code of the user's thunk that is nearest within the value.


class Scene(NamedTuple):
    """The process at a raise that gdb has stopped for."""

    memory: ForcingMemory
    descriptors: DescriptorTable | None
    environment: Mapping[str, str] | None


class Raise(NamedTuple):
    """One raise of an exception."""

    exception: Raised
    pointer: int
    thread: int  # The thread's id; zero in a language without numbered threads.
    is_asynchronous: bool
    is_uncaught: bool
    is_rethrow: bool  # True only if the raise is known to be a rethrow.
    trace: Trace  # For a rethrow, the trace is that of the first raise.
    # If the exception reports a thunk that needs itself: the code of the thunks in that cycle,
    # which is empty if they were not seen in time. None for any other exception.
    cycle: tuple[int, ...] | None
    is_programs: bool  # True if user code first raised the exception, or called what did.
    is_escaping: bool  # True if `is_programs`, and the last handler in user code is now passed.
    notes: tuple[str, ...] = ()  # Lines to show in place of the nearest frame.
    # The runtime gives up. Every catchpoint stops for that, as the process is about to end.
    is_fatal: bool = False
    # The trace is of an earlier raise, which is only inferred to be of the same exception.
    has_inferred_origin: bool = False
    keeps_tail_calls: bool = False  # Whether the nearest user code has a frame for every call.
    is_test_failure: bool = False  # If so, `Catchpoints.failures` has the frame to show.
    is_in_thunk: bool = False  # Whether it was first raised in a thunk, near the stack's top.
    is_internal: bool = False  # A library raises it to a handler of its own.
    # Returns the raise with all that takes too long to work out unless gdb stops for it.
    explain: Callable[[Raise, Scene], Raise] | None = None
    causes: tuple[Cause, ...] = ()  # What `explain` has found.


def fatal_error(message: str = "", *notes: str) -> Raise:
    """Return the event for a runtime that gives up, and is about to end the process."""
    error = Raised(("a fatal error",), Certainty.KNOWN, message)
    return Raise(error, 0, 0, False, True, False, Trace(), None, False, False, notes, is_fatal=True)


def failed_test(title: str, message: str, thread: int, pointer: int) -> Raise:
    """Return the event for a failing test, which need not have raised anything."""
    verdict = Raised((title,), Certainty.KNOWN, message)
    event = Raise(verdict, pointer, thread, False, False, False, Trace(), None, True, True)
    return event._replace(is_test_failure=True)


class RaiseFilter(Protocol):
    """Which raises one catchpoint stops at."""

    @property
    def description(self) -> str:
        """Such as `uncaught ErrorCall exceptions`."""

    @property
    def needs_pauses(self) -> bool:
        """Whether `RaiseWatcher.observe_pause` must be called to report a raise in full."""

    @property
    def warning(self) -> str:
        """Why the catchpoint may never stop; empty if there is no such reason."""

    def matches(self, event: Raise, /) -> bool: ...


class RaiseWatcher(Protocol):
    """Follows the raises in one process, to tell a new exception from one that is rethrown."""

    def observe(self, memory: Memory, registers: Registers) -> Raise | None:
        """Decode a stop at `raise_location`. Returns None if nothing is being raised after all."""

    def observe_pause(self, memory: Memory, registers: Registers) -> None:
        """At `pause_location`, note what the runtime is about to erase."""


class ExceptionAccess(Protocol):
    pause_location: str  # For gdb's `break`.

    def filter(self, argument: str) -> RaiseFilter:
        """Return the filter that the argument of `catch` asks for, or raise InspectError."""

    def watcher(self, earlier: RaiseWatcher | None, trials: Trials) -> RaiseWatcher:
        """Return a watcher, which carries on from an earlier one of the same process."""

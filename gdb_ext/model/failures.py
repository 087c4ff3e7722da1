"""Failing tests, as the front ends see them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.model.memory import Memory
from gdb_ext.model.past import History

FAILURE_OPTION = "-failure"


class Focus(NamedTuple):
    """The frame that a failure is about."""

    pc: int = 0  # That of the frame; zero if there is none to show.
    past: tuple[History, int] | None = None  # The moment that has it, unless the present does.
    notes: tuple[str, ...] = ()  # What is missing or inferred, or else worth knowing.


class Failure(NamedTuple):
    title: str  # Such as `Test failed`.
    details: list[str]  # The framework's own words.
    thread: int
    exception: int  # Zero if none is being raised.
    # Finds the frame. It may read the history, and so needs every thread to have stopped.
    focus: Callable[[Memory], Focus]


class Observed(NamedTuple):
    failure: Failure | None = None
    writes: Mapping[int, bytes] = {}  # Words that steer the history, to be written at once.


class FailureWatcher(Protocol):
    """Follows the tests of one process."""

    def observe(
        self, memory: Memory, registers: Registers, forcing: Callable[[], Memory]
    ) -> Observed:
        """Decode a stop at `failure_location`. `forcing` gives memory that evaluates thunks."""

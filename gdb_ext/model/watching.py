"""How a debugger and a language share the work of watching a mutable variable.

The language names some words of the process. The debugger puts hardware watchpoints on them, and
reports each write to one. The language then says what that meant, and which words come next.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from gdb_ext.arch.architecture import Registers
    from gdb_ext.model.memory import Memory
    from gdb_ext.model.values import Value


class Write(NamedTuple):
    """One write by the program. A pointer is zero where the variable is empty."""

    old: int
    new: int
    verb: str = "written"  # What the thread did, as in `written by thread 4`.
    note: str = ""


class Ending(NamedTuple):
    reason: str  # Follows the variable's name, as in `has been collected`.


class Found(Protocol):
    """A variable that can be watched, until the process runs on."""

    @property
    def kind(self) -> str: ...


class Watch(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def remark(self) -> str:
        """What the user should know as the watch begins; empty for nothing."""

    @property
    def trigger(self) -> int:
        """The word at whose change the next write is reported, unless that is the shared one."""

    def current(self, memory: Memory) -> int:
        """Return the pointer that the variable holds."""

    def value(self, memory: Memory, pointer: int) -> Value:
        """Return what a pointer of a `Write` leads to."""


class Tracker(Protocol):
    """Follows the watched variables of one process, and only ever reads it."""

    def add(self, found: Found, memory: Memory, os_threads: Iterable[Registers]) -> Watch:
        """Start a watch, or raise InspectError."""

    def remove(self, watch: Watch) -> None: ...

    def enable(self, watch: Watch, is_on: bool, memory: Memory) -> None:
        """Choose whether writes are reported. The variable is followed in either case."""

    def words(self) -> list[int]:
        """Return the distinct addresses to watch now. The first is the shared one."""

    def words_needed(self) -> int:
        """Return how many addresses there can be at once, as far as is known yet."""

    def observe(
        self, word: int, memory: Memory, registers: Callable[[], Registers]
    ) -> list[tuple[Watch, Write | Ending]]:
        """Take note that a thread has just written a word, and return what came of it."""


class WatchAccess(Protocol):
    def find(self, value: Value) -> Found:
        """Return the variable that a value is, or raise InspectError to say why it is none."""

    def is_unevaluated(self, value: Value) -> bool:
        """Return whether evaluating a value might show it to be a variable."""

    def tracker(self) -> Tracker: ...

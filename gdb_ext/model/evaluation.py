"""How a debugger has a language evaluate expressions that are written in that language."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from gdb_ext.model.memory import Memory
    from gdb_ext.model.past import Returned
    from gdb_ext.model.sandbox import ForcingMemory
    from gdb_ext.model.values import Value
    from gdb_ext.model.variables import Reading
    from gdb_ext.model.watching import Write

_T = TypeVar("_T")


class FrameAccess(Protocol):
    """A frame or, for a check alone, the address of a breakpoint."""

    runtime: object  # The language's own `Runtime`.
    address: int

    def memory(self) -> Memory:
        """Return the process's own memory."""

    def fresh(self) -> ForcingMemory:
        """Return memory in which code can run, in place of any that was returned before."""

    def register(self, name: str) -> int | None: ...

    def identity(self) -> object:
        """Return what is equal only for the same frame at the same stop."""

    def keys(self) -> dict[str, str]:
        """Return the key of each source variable that the debugger knows there."""

    def read(self, name: str, memory: Memory) -> Reading | None:
        """Return the value of one of those variables."""

    def returned(self) -> Returned | None:
        """Return the frame's result, if it is returning and an expression may use that."""

    def thread_id(self) -> int: ...

    def process(self) -> int: ...


class Answer(NamedTuple):
    value: Value
    notes: list[str]  # What the user should know to trust it.
    is_action: bool = False  # Whether it has run, and so may have read mutable state.


class Evaluator(Protocol):
    """Lasts as long as the debugger. Each method raises InspectError if it cannot answer."""

    entry_point: str  # For gdb's `break`.

    def has_scope(self, runtime: object, address: int) -> bool: ...

    def is_declaration(self, text: str) -> bool:
        """Return whether some text is for `declare`, and is no expression."""

    def declare(self, frame: FrameAccess, text: str) -> None:
        """Add an import or a definition to the scope of all later expressions."""

    def type_of(self, frame: FrameAccess, text: str) -> str: ...

    def evaluate(self, frame: FrameAccess, text: str, use: Callable[[Answer], _T]) -> _T:
        """Return what `use` makes of a value. It may be called again, if its first try failed."""

    def check_condition(self, frame: FrameAccess, text: str) -> None: ...

    def holds(self, frame: FrameAccess, text: str) -> bool: ...

    def test_of_writes(
        self, frame: FrameAccess, variable: str, text: str
    ) -> Callable[[FrameAccess, Write], bool]:
        """Compile a condition on the writes to a variable, for use after the frame has ended."""

    def names(self, frame: FrameAccess) -> list[str]:
        """Return all the names that are in scope."""

    def close(self) -> None: ...

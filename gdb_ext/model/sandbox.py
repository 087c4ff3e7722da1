"""A throw-away copy of the process, in which a language may run the program's own code."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.errors import InspectError, MemoryFaultError
from gdb_ext.model.memory import Memory

_ADDED_UNIT = 1 << 16  # The sandbox copies this much at once.


class StoppedError(InspectError):
    """The code did not finish. The message says why, as in `would do I/O`."""


def require_runnable(arch: Architecture) -> None:
    """Raise InspectError unless this machine can run a processor's code."""
    if arch.elf_machine != NATIVE.elf_machine:
        raise InspectError(
            f"evaluating runs {arch.name} code, which this {NATIVE.name} machine cannot"
        )


class Allowance(NamedTuple):
    """What one attempt to run code may use."""

    seconds: float  # Processor time.
    memory: int  # Bytes.


class Sandbox(Protocol):
    restarts: int  # How often it has been made a new copy.

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, *words: int) -> None: ...

    def write_bytes(self, address: int, data: bytes) -> None: ...

    def allocate(self, size: int) -> int:
        """Return fresh, zeroed memory that starts and ends at a multiple of a megabyte."""

    def reserve(self, size: int) -> int:
        """Do as `allocate` does, for a stack. It is not counted against the allowance."""

    def disable(self, function: int) -> None:
        """Make a C function do nothing but return its first argument."""

    def begin_attempt(self) -> None:
        """Start counting time and memory anew."""

    def call(self, function: int, *arguments: int) -> None:
        """Run a C function to its end, or raise StoppedError."""


class TrialOutcome(NamedTuple):
    """How a trial ended. Both fields are empty after a timeout, a crash, or any other I/O."""

    registers: Registers  # The thread's registers, if it reached a trap.
    complaint: bytes  # The text that the thread was about to write to standard error, if any.


class Trial(Protocol):
    """A trial run: the selected thread runs on in the sandbox, to show what it will do next."""

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, *words: int) -> None: ...

    def run(self, registers: Registers) -> TrialOutcome:
        """Run from some registers until a trap, or a write to standard error."""


# Given the sorted addresses of traps, returns a trial, and the thread's registers.
Trials = Callable[[Sequence[int]], AbstractContextManager[tuple[Trial, Registers]]]


class ForcingMemory(Memory):
    """Memory in which thunks are evaluated when they are looked at. The process is only read.

    The sandbox is started when it is first needed. From then on, reads go to the sandbox.
    """

    def __init__(
        self,
        real: Memory,
        allowance: Allowance,
        start: Callable[[Memory], Sandbox],
        os_threads: Callable[[], Mapping[int, Registers]],
        refuse: Callable[[InspectError], None],
    ) -> None:
        super().__init__(self._read)
        self.allowance = allowance
        self.os_threads = os_threads
        self.refuse = refuse  # Tells the user that nothing can be evaluated, and why.
        self.evaluators: dict[str, object] = {}  # What each language keeps for this sandbox.
        self._real = real
        self._beneath = Memory(self._read_beneath)  # What the sandbox copies its pages from.
        self._added: list[tuple[int, bytearray]] = []
        self._patches: dict[int, bytes] = {}
        self._patched: list[int] = []  # Sorted.
        self._start = start
        self._sandbox: Sandbox | None = None
        self._restarts = 0

    def _read(self, address: int, size: int) -> bytes:
        if self._sandbox and self._sandbox.restarts != self._restarts:
            raise MemoryFaultError(address)  # The sandbox now serves another evaluation.
        return (self._sandbox or self._beneath).read(address, size)

    def add(self, start: int, data: bytearray) -> None:
        """Give the sandbox, before it starts, some memory that the process lacks."""
        self._added.append((start, data))

    def patch(self, patches: Mapping[int, bytes]) -> None:
        """Have the sandbox start with other bytes at some addresses, up to eight at each."""
        self._patches.update(patches)
        self._patched = sorted(self._patches)

    def _read_beneath(self, address: int, size: int) -> bytes:
        for start, added in self._added:
            if 0 <= address - start < len(added) + -len(added) % _ADDED_UNIT:
                return bytes(added[address - start : address - start + size].ljust(size, b"\0"))
        data, patched = self._real.read(address, size), self._patched
        within = patched[bisect_left(patched, address - 7) : bisect_left(patched, address + size)]
        if not within:
            return data
        changed = bytearray(bytes(8) + data + bytes(8))
        for at in within:
            offset = 8 + at - address
            changed[offset : offset + len(self._patches[at])] = self._patches[at]
        return bytes(changed[8:-8])

    @property
    def unforced(self) -> Memory:
        return self._real

    @property
    def sandbox(self) -> Sandbox:
        if self._sandbox is None:
            self._sandbox = self._start(self._beneath)
            self._restarts = self._sandbox.restarts
        return self._sandbox

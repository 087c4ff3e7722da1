"""Hands out memory in which thunks are evaluated, and ends the helper process behind it."""

from __future__ import annotations

import atexit
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import gdb

from gdb_ext.binary.elf import PF_W
from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import read_memory, read_registers, registers_by_thread
from gdb_ext.errors import InspectError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import Allowance, ForcingMemory, Sandbox
from gdb_ext.model.values import Known, Opaque, Value

if TYPE_CHECKING:
    from gdb_ext.targets.sandbox.process import SandboxProcess

_HANDLE = 0xFFFF << 48  # The first handle. No pointer has these bits.


class Forcing:
    """Owns the sandbox processes in which thunks are evaluated.

    gdb sends no event between two hits of a breakpoint, so each use starts from a new copy. The
    process is used again, as to start one takes longer than most evaluations.

    An editor is different: it asks for the parts of a value later, at the same stop. Those have
    a process of their own, which expressions in between leave alone.
    """

    def __init__(self, program: Callable[[], Program]) -> None:
        self._program = program
        self._sandboxes: dict[bool, SandboxProcess] = {}  # By whether it is for `kept`.
        self._max_seconds: int | None = None
        self._kept: ForcingMemory | None = None
        self._parts: dict[int, Value] = {}
        self._handles = itertools.count(_HANDLE)
        self._last_refusal = ""
        events = gdb.events
        for event in (
            events.cont,
            events.stop,
            events.exited,
            events.new_objfile,
            events.memory_changed,
        ):
            event.connect(self._end)
        events.before_prompt.connect(self._before_prompt)
        atexit.register(self._end)

    def fresh(self) -> ForcingMemory:
        """Return memory that lasts until the next call of `fresh`."""
        return self._memory(is_kept=False)

    @contextlib.contextmanager
    def at_most(self, seconds: int) -> Iterator[None]:
        """Lower the time limit of the memory that is handed out meanwhile."""
        self._max_seconds = seconds
        try:
            yield
        finally:
            self._max_seconds = None

    def _memory(self, is_kept: bool) -> ForcingMemory:
        seconds = settings.number("force-seconds")
        if self._max_seconds:
            seconds = min(seconds or self._max_seconds, self._max_seconds)
        allowance = Allowance(seconds, settings.number("force-memory") << 20)
        real = read_memory()
        return ForcingMemory(
            real,
            allowance,
            lambda beneath: self._start(beneath, allowance, is_kept),
            lambda: registers_by_thread(self._program()),
            self._refuse,
        )

    def kept(self) -> Memory:
        """Return memory that lasts until the program runs."""
        if self._kept is None:
            self._kept = self._memory(is_kept=True)
        return self._kept

    def handle_for(self, part: Value) -> int:
        """Return a handle: a word for a part of a value that may exist only in the sandbox."""
        handle = next(self._handles)
        self._parts[handle] = part
        return handle

    def part_with(self, word: int) -> Value | None:
        """Return the part that a handle refers to; None if the word is not a handle."""
        if word < _HANDLE:
            return None
        return self._parts.get(word, Known(Opaque("evaluated at an earlier stop")))

    def _start(self, real: Memory, allowance: Allowance, is_kept: bool) -> Sandbox:
        from gdb_ext.targets.sandbox.process import SandboxProcess

        arch = self._program().arch
        name = arch.thread_pointer
        thread_pointer = read_registers(gdb.newest_frame(), [name]).get(name, 0)
        last = self._sandboxes.get(is_kept)
        if last is None or not last.restart(real, allowance, thread_pointer, self._is_constant):
            if last:
                self._sandboxes.pop(is_kept).close()
            self._sandboxes[is_kept] = last = SandboxProcess(arch, real, allowance, thread_pointer)
        return last

    def _is_constant(self, extent: range) -> bool:
        """Return whether some memory lies wholly in a file's code or constants."""
        mapping = self._program().mapping_at(extent.start)
        if mapping is None:
            return False
        start, end = extent.start - mapping.bias, extent.stop - mapping.bias
        return end <= mapping.image.extent.stop and not any(
            segment.flags & PF_W
            and segment.address < end
            and start < segment.address + segment.memory_size
            for segment in mapping.image.elf.segments()
        )

    def _refuse(self, error: InspectError) -> None:
        if self._last_refusal != str(error):
            self._last_refusal = str(error)
            say(f"thunks cannot be evaluated: {error}")

    def _end_sandboxes(self) -> None:
        self._kept = None
        self._parts.clear()
        while self._sandboxes:
            self._sandboxes.popitem()[1].close()

    def _before_prompt(self, *event: object) -> None:
        if not self._kept:
            self._end()

    def _end(self, event: object = None) -> None:
        self._last_refusal = ""
        self._end_sandboxes()

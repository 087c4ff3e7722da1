"""Reads a paused process, and switches to a copy if reading is slow.

A few threads in a large heap are quickest to decode in place, and many threads are quickest to
copy. So decoding starts in place. Once that has taken as long as a copy would, the copy is made,
the process is released, and decoding goes on in the copy. The pause is thus at most twice as long
as the quicker way needs.
"""

from __future__ import annotations

import contextlib
import math
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.targets.free_memory import available_memory
from gdb_ext.targets.images import joined, unchanging_bytes
from gdb_ext.targets.live import LiveProcess, PausedProcess
from gdb_ext.targets.memory_copy import MemoryCopy, size_of_copy

Result = TypeVar("Result")

_BYTES_COPIED_PER_SECOND = 1e9
_SECONDS_TO_INDEX = 0.05  # One part of an index that is built on demand.


class _OutdatedError(Exception):
    """A thread woke while the process was being read in place."""


class BriefPause:
    def __init__(self, process: LiveProcess, program: Program) -> None:
        self.seconds = 0.0  # How long the process was paused.
        self._process = process
        self._program = program
        self._memory = Memory(partial(joined, self._read_part))
        self._pause_stack = contextlib.ExitStack()
        self._paused: PausedProcess | None = None
        self._copy: MemoryCopy | None = None
        self._deadline = math.inf

    def read(self, reader: Callable[[Memory, PausedProcess], Result]) -> Result:
        """Return what `reader` makes of the process. If a thread wakes, `reader` is run again."""
        size = size_of_copy(self._process)
        has_room = 2 * size < available_memory()
        self._process.memory_file()
        with self._pause_stack as pause_stack:
            pause_stack.callback(self._note_release, time.monotonic())
            paused = self._paused = pause_stack.enter_context(self._process.paused())
            if has_room:
                seconds = size / _BYTES_COPIED_PER_SECOND
                self._deadline = time.monotonic() + seconds
                # The deadline is checked only when a page is read, so empty the cache of pages.
                earlier = signal.signal(signal.SIGALRM, lambda *_: self._memory.forget())
                pause_stack.callback(signal.signal, signal.SIGALRM, earlier)
                pause_stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
                signal.setitimer(signal.ITIMER_REAL, seconds)
                for _, index, _ in self._program.indexed():
                    index.before_building = partial(self._copy_if_due, _SECONDS_TO_INDEX)
            while True:
                with contextlib.suppress(_OutdatedError):
                    result = reader(self._memory, paused)
                    if self._copy or not paused.has_changed():
                        return result
                self._memory = Memory(partial(joined, self._read_part))

    def _note_release(self, start: float) -> None:
        self.seconds, self._deadline = time.monotonic() - start, math.inf

    def _copy_if_due(self, within: float = 0.0) -> None:
        if time.monotonic() + within >= self._deadline:
            self._deadline = math.inf
            self._copy_and_release()

    def _read_part(self, address: int, size: int) -> bytes:
        self._copy_if_due()
        if self._copy and (part := self._copy.read_part(address, size)):
            return part
        try:
            return self._process.read_memory(address, size)
        except MemoryFaultError:  # The process may have ended since its release.
            return unchanging_bytes(self._program, address, size)

    def _copy_and_release(self) -> None:
        assert self._paused is not None
        is_outdated = False
        with contextlib.suppress(OSError):  # Without a copy, the process stays paused.
            copy = MemoryCopy(self._process)
            while self._paused.has_changed():
                del copy
                copy, is_outdated = MemoryCopy(self._process), True
            self._copy = copy
            self._pause_stack.close()
        if is_outdated:
            raise _OutdatedError

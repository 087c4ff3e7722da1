"""A sandbox: an empty process that is given copies of the target's pages as it touches them.

Forking the target would run code in it and keep its files, and could not serve a core.
"""

from __future__ import annotations

import contextlib
import mmap
import signal
import struct
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.errors import InspectError, MemoryFaultError
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import Allowance, StoppedError, TrialOutcome, require_runnable
from gdb_ext.targets.backend import native_backend
from gdb_ext.targets.images import joined
from gdb_ext.targets.ptrace import SYSTEM_CALL_STOP
from gdb_ext.targets.sandbox.tracee import MAP_FIXED, Tracee

_MEGABYTE, _PAGE = 1 << 20, mmap.PAGESIZE
_PAGES_AT_ONCE = max((1 << 16) // _PAGE, 1)
# Where the sandbox's own memory starts. Programs and their heaps are far below, and
# position-independent files far above.
_ARENA = 0x2000_0000_0000
_C_STACK = 8 * _MEGABYTE
_TICK = 0.02  # Seconds. Ctrl-C is noticed once a tick, and every attempt gets at least one.
_WALL_FACTOR = 30  # Copying pages takes time that the ticks do not count.
_STANDARD_ERROR = 2
_MAX_RUNS_REFRESHED = 48  # To copy more than this again takes as long as to start anew.


class SandboxProcess:
    """Each timeout halves the next attempt's time limit, so the time for a value is bounded."""

    def __init__(
        self,
        arch: Architecture,
        real: Memory,
        allowance: Allowance,
        thread_pointer: int,
        traps: Sequence[int] = (),
    ) -> None:
        require_runnable(arch)
        self.restarts = 0
        self._traps = traps
        self._real = real
        self._thread_pointer = thread_pointer
        self._seconds, self._bytes_left = allowance
        self._pages: set[int] = set()  # The numbers of the pages copied from the target.
        # The same pages as they were copied, apart from those that are known never to change.
        self._new_runs: list[range] = []
        self._changing_runs: list[range] = []
        self._free = _ARENA + _MEGABYTE
        self._tracee = Tracee(_ARENA)
        self.close = self._tracee.close
        self.begin_attempt()
        try:
            self._c_stack = self.reserve(_C_STACK) + _C_STACK
            self._tracee.tick_every(int(_TICK * 1e6))
        except BaseException:
            self.close()
            raise

    def restart(
        self,
        real: Memory,
        allowance: Allowance,
        thread_pointer: int,
        is_constant: Callable[[range], bool],
    ) -> bool:
        """Become a copy of the target as it is now. Return False if a new process is needed."""
        self.restarts += 1
        for run in self._new_runs:
            if not is_constant(range(run.start * _PAGE, run.stop * _PAGE)):
                self._changing_runs.append(run)
        self._new_runs.clear()
        if len(self._changing_runs) > _MAX_RUNS_REFRESHED:
            return False
        try:
            for run in self._changing_runs:
                self._tracee.write(
                    run.start * _PAGE, real.read(run.start * _PAGE, len(run) * _PAGE)
                )
            self._tracee.unmap(self._c_stack, self._free - self._c_stack)
        except (InspectError, OSError):  # The memory, or the process, has gone.
            return False
        self._real, self._thread_pointer = real, thread_pointer
        self._seconds, self._bytes_left = allowance
        self._free = self._c_stack + _MEGABYTE
        self.begin_attempt()
        return True

    def begin_attempt(self) -> None:
        self._ticks_left = round(self._seconds / _TICK)
        self._deadline = time.monotonic() + _WALL_FACTOR * self._seconds
        self._granted, self._taken = max(self._bytes_left // 2, 2 * _MEGABYTE), 0

    @property
    def is_out_of_time(self) -> bool:
        return self._ticks_left < 0

    def read(self, address: int, size: int) -> bytes:
        return joined(self._read_part, address, size)

    def _read_part(self, address: int, size: int) -> bytes:
        source = self._tracee if self._has(address) else self._real
        return source.read(address, min(size, _PAGE - address % _PAGE))

    def _has(self, address: int) -> bool:
        return _ARENA <= address < self._free or address // _PAGE in self._pages

    def write(self, address: int, *words: int) -> None:
        self.write_bytes(address, struct.pack(f"<{len(words)}Q", *words))

    def write_bytes(self, address: int, data: bytes) -> None:
        for end in (address, address + len(data) - 1):
            if not self._has(end) and not self._copy_around(end):
                raise MemoryFaultError(end)
        self._tracee.write(address, data)

    def disable(self, function: int) -> None:
        self.write_bytes(function, native_backend().identity_function)

    def allocate(self, size: int) -> int:
        self._count(size)
        return self.reserve(size)

    def reserve(self, size: int) -> int:
        start, size = self._free, size + -size % _MEGABYTE
        self._tracee.map(start, size)
        self._free += size + _MEGABYTE  # The gap catches an overflow.
        return start

    def _count(self, size: int) -> None:
        """Charge memory to the allowance. Raises StoppedError if too little is left."""
        if self._taken + size > self._granted or self._bytes_left <= 0:
            raise StoppedError(f"needs more than {self._granted // _MEGABYTE} MiB")
        self._taken += size
        self._bytes_left -= size

    def _copy_around(self, address: int) -> bool:
        """Copy a page and its neighbours. Return whether that page could be read."""
        page = address // _PAGE
        first = page - page % _PAGES_AT_ONCE
        numbers = range(first, first + _PAGES_AT_ONCE)
        for run in (numbers, range(page, page + 1)):
            if self._pages.isdisjoint(run):
                with contextlib.suppress(MemoryFaultError):
                    data = self._real.read(run.start * _PAGE, len(run) * _PAGE)
                    self._place(run, data)
                    return True
        # A core leaves out code, and the file supplies only the part of a page within a section.
        try:
            self._real.read(address, 1)
        except MemoryFaultError:
            return False
        self._place(range(page, page + 1), self._zero_filled(page * _PAGE, _PAGE))
        return True

    def _zero_filled(self, start: int, size: int) -> bytes:
        """Read the target, with zeros for the bytes that cannot be read."""
        try:
            return self._real.read(start, size)
        except MemoryFaultError:
            if size == 1:
                return b"\0"
        half = size // 2
        return self._zero_filled(start, half) + self._zero_filled(start + half, size - half)

    def _serve_fault(self) -> bool:
        """Copy the page whose absence caused a SIGSEGV. Return False if the fault is real."""
        address = self._tracee.fault_address()
        if self._tracee.strip_signature(address):
            return True
        return not self._has(address) and self._copy_around(address)

    def _place(self, pages: range, data: bytes) -> None:
        """Map pages in the sandbox, fill them, and put in the traps that fall within them."""
        self._count(len(pages) * _PAGE)
        self._tracee.map(pages.start * _PAGE, len(pages) * _PAGE)
        self._tracee.write(pages.start * _PAGE, data)
        self._pages.update(pages)
        self._new_runs.append(pages)
        first, after = (bisect_left(self._traps, at * _PAGE) for at in (pages.start, pages.stop))
        for address in self._traps[first:after]:
            self._tracee.write(address, native_backend().trap_instruction)

    def call(self, function: int, *arguments: int) -> None:
        self._tracee.enter(function, arguments, self._c_stack, self._thread_pointer)
        while True:
            stop = self._tracee.resume()
            if stop == signal.SIGTRAP and self._tracee.has_returned():
                return
            if stop == signal.SIGSEGV:
                if not self._serve_fault():
                    address = self._tracee.fault_address()
                    raise StoppedError(f"needs memory at {address:#x}, which cannot be read")
            elif stop == SYSTEM_CALL_STOP:
                self._tracee.answer(self._emulate(*self._tracee.system_call()))
            elif stop == signal.SIGPROF:
                self._ticks_left -= 1
            else:
                raise StoppedError(f"would crash with {signal.strsignal(stop)}")
            if self.is_out_of_time or time.monotonic() > self._deadline:
                seconds, self._seconds = self._seconds, max(self._seconds / 2, _TICK)
                raise StoppedError(f"runs for more than {seconds:.2g} s")

    def run(self, registers: Registers) -> TrialOutcome:
        """Go on from some registers, until a trap or the first system call."""
        self._tracee.go_to(registers)
        with contextlib.suppress(StoppedError):
            while (stop := self._tracee.resume()) in (signal.SIGSEGV, signal.SIGPROF):
                if stop == signal.SIGPROF:
                    self._ticks_left -= 1
                elif not self._serve_fault():
                    break
                if self.is_out_of_time:
                    break
            if stop == signal.SIGTRAP:
                return TrialOutcome(self._tracee.registers_at_trap(), b"")
            if stop == SYSTEM_CALL_STOP:
                name, (descriptor, text, size, *_) = self._tracee.system_call()
                if (name, descriptor) == ("write", _STANDARD_ERROR):
                    return TrialOutcome({}, self.read(text, min(size, _PAGE)))
        return TrialOutcome({}, b"")

    def _emulate(self, name: str, arguments: Sequence[int]) -> int:
        """Return the result of a system call for memory, or of a write to standard error.

        What is written, as by Debug.Trace, is dropped. Any other call raises StoppedError.
        """
        if name == "mmap" and arguments[3] & mmap.MAP_ANONYMOUS:
            address, size, _, flags = arguments[:4]
            if not flags & MAP_FIXED:
                return self.allocate(size)
            if address + size <= _ARENA or address >= self._free:
                self._place(range(address // _PAGE, (address + size + _PAGE - 1) // _PAGE), b"")
                return address
        if name in ("brk", "munmap", "madvise", "mprotect"):
            return 0  # For brk, zero is a refusal, and malloc turns to mmap.
        if name == "write" and arguments[0] == _STANDARD_ERROR:
            return arguments[2]
        raise StoppedError("would wait for a lock" if name == "futex" else "would do I/O")

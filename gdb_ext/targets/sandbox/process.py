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
from collections.abc import Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import Allowance, StoppedError, TrialOutcome
from gdb_ext.targets.images import joined
from gdb_ext.targets.x86_64 import tracee
from gdb_ext.targets.x86_64.tracee import Tracee

_MEGABYTE, _PAGE, _PAGES_AT_ONCE = 1 << 20, mmap.PAGESIZE, 16
# Programs and their heaps are far below this, and position-independent files far above.
_ARENA = 0x2000_0000_0000
_C_STACK = 8 * _MEGABYTE
_TICK = 0.02  # Seconds. Ctrl-C is noticed that often, and every attempt gets at least one.
_WALL_FACTOR = 30  # Copying pages takes time that the ticks do not count.
_STANDARD_ERROR = 2


class SandboxProcess:
    """An attempt that runs out leaves the next half as much, so that a whole value is bounded."""

    def __init__(
        self, real: Memory, allowance: Allowance, thread_pointer: int, traps: Sequence[int] = ()
    ) -> None:
        self._traps = traps
        self._real = real
        self._thread_pointer = thread_pointer
        self._seconds, self._bytes_left = allowance
        self._pages: set[int] = set()  # The numbers of those that shadow the target's.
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
        for each in (address, address + len(data) - 1):
            if not self._has(each) and not self._copy_around(each):
                raise MemoryFaultError(each)
        self._tracee.write(address, data)

    def disable(self, function: int) -> None:
        self.write_bytes(function, tracee.RETURN_ARGUMENT)

    def allocate(self, size: int) -> int:
        self._count(size)
        return self.reserve(size)

    def reserve(self, size: int) -> int:
        start, size = self._free, size + -size % _MEGABYTE
        self._tracee.map(start, size)
        self._free += size + _MEGABYTE  # The gap catches an overflow.
        return start

    def _count(self, size: int) -> None:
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
        data = self._readable_part(page * _PAGE, address)
        if data:
            self._place(range(page, page + 1), data)
        return bool(data)

    def _readable_part(self, start: int, address: int) -> bytes:
        """A core leaves out code, and the file supplies it only within its sections."""
        try:
            self._real.read(address, 1)
        except MemoryFaultError:
            return b""
        return self._filled(start, _PAGE)

    def _filled(self, start: int, size: int) -> bytes:
        try:
            return self._real.read(start, size)
        except MemoryFaultError:
            if size <= 8:
                return bytes(size) if size == 1 else self._bytewise(start, size)
        return self._filled(start, size // 2) + self._filled(start + size // 2, size // 2)

    def _bytewise(self, start: int, size: int) -> bytes:
        return b"".join(self._filled(start + each, 1) for each in range(size))

    def _place(self, pages: range, data: bytes) -> None:
        self._count(len(pages) * _PAGE)
        self._tracee.map(pages.start * _PAGE, len(pages) * _PAGE)
        self._tracee.write(pages.start * _PAGE, data)
        self._pages.update(pages)
        first, after = (bisect_left(self._traps, at * _PAGE) for at in (pages.start, pages.stop))
        for address in self._traps[first:after]:
            self._tracee.write(address, tracee.TRAP)

    def call(self, function: int, *arguments: int) -> None:
        self._tracee.enter(function, arguments, self._c_stack, self._thread_pointer)
        while True:
            stop = self._tracee.resume()
            if stop == signal.SIGTRAP and self._tracee.has_returned():
                return
            if stop == signal.SIGSEGV:
                address = self._tracee.fault_address()
                if self._has(address) or not self._copy_around(address):
                    raise StoppedError(f"needs memory at {address:#x}, which cannot be read")
            elif stop == tracee.SYSTEM_CALL:
                self._tracee.answer(self._emulate(*self._tracee.system_call()))
            elif stop != signal.SIGPROF:
                raise StoppedError(f"would crash with {signal.strsignal(stop)}")
            self._ticks_left -= stop == signal.SIGPROF
            if self.is_out_of_time or time.monotonic() > self._deadline:
                seconds, self._seconds = self._seconds, max(self._seconds / 2, _TICK)
                raise StoppedError(f"runs for more than {seconds:.2g} s")

    def run(self, registers: Registers) -> TrialOutcome:
        """Go on from some registers, until a trap or the first system call."""
        self._tracee.go_to(registers)
        with contextlib.suppress(StoppedError):
            while (stop := self._tracee.resume()) in (signal.SIGSEGV, signal.SIGPROF):
                address = self._tracee.fault_address()
                if stop == signal.SIGSEGV and (
                    self._has(address) or not self._copy_around(address)
                ):
                    break
                self._ticks_left -= stop == signal.SIGPROF
                if self.is_out_of_time:
                    break
            if stop == signal.SIGTRAP:
                return TrialOutcome(self._tracee.registers_at_trap(), b"")
            if stop == tracee.SYSTEM_CALL:
                number, (descriptor, text, size, *_) = self._tracee.system_call()
                if (number, descriptor) == (tracee.WRITE, _STANDARD_ERROR):
                    return TrialOutcome({}, self.read(text, min(size, _PAGE)))
        return TrialOutcome({}, b"")

    def _emulate(self, number: int, arguments: Sequence[int]) -> int:
        """Return the result of a call for more memory. Output of `trace` is dropped."""
        if number == tracee.MMAP and arguments[3] & mmap.MAP_ANONYMOUS:
            address, size = arguments[:2]
            if not arguments[3] & tracee.MAP_FIXED:
                return self.allocate(size)
            if address + size <= _ARENA or address >= self._free:
                self._place(range(address // _PAGE, -(-(address + size) // _PAGE)), b"")
                return address
        if number in (tracee.BRK, tracee.MUNMAP, tracee.MADVISE, tracee.MPROTECT):
            return 0  # For brk that is a refusal, and malloc turns to mmap.
        if number == tracee.WRITE and arguments[0] == _STANDARD_ERROR:
            return arguments[2]
        raise StoppedError("would wait for a lock" if number == tracee.FUTEX else "would do I/O")

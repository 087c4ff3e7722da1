"""An empty child process, which runs only under PTRACE_SYSEMU or one instruction at a time.

So the only system calls that reach the kernel are those that we make in it ourselves.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import mmap
import os
import signal
import struct
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.errors import InspectError
from gdb_ext.targets.ptrace import ptrace
from gdb_ext.targets.x86_64.vector_state import VECTOR_STATE_SIZE, with_vectors

# From sys/ptrace.h, asm/unistd_64.h and sys/mman.h.
_TRACE_ME, _SINGLE_STEP, _GET_REGISTERS, _SET_REGISTERS, _EMULATE_CALLS = 0, 9, 12, 13, 31
_GET_VECTORS, _SET_VECTORS, _SET_OPTIONS, _GET_SIGNAL_INFO = 14, 15, 0x4200, 0x4202
_DIES_WITH_TRACER, _MARKS_CALLS = 0x100000, 1
WRITE, MMAP, MPROTECT, MUNMAP, BRK, MADVISE, SETITIMER, FUTEX = 1, 9, 10, 11, 12, 28, 38, 202
MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_ALL_ACCESS = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC

SYSTEM_CALL = signal.SIGTRAP | 0x80  # What `resume` gives at one.
TRAP = b"\xcc"
RETURN_ARGUMENT = bytes.fromhex("4889f8 c3")  # mov %rdi,%rax; ret
_STUB = bytes.fromhex("0f05 cc")  # syscall; int3
_CALL_ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
_USER_SPACE_END = 0x7FFFFFFFF000
_MAX_TRIES = 100
_RegisterFile = ctypes.c_uint64 * len(X86_64.kernel_registers)


class SystemCall(NamedTuple):
    number: int
    arguments: Sequence[int]


class Tracee:
    """It has no files, and no memory but one page at `home`. It dies with this process."""

    def __init__(self, home: int) -> None:
        self._memory = -1
        try:
            # It stops before its first instruction, so any program would do.
            self._process = subprocess.Popen(
                ["/proc/self/exe"],
                env={},
                preexec_fn=_ask_to_be_traced,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        except subprocess.SubprocessError:
            raise InspectError("this machine does not allow ptrace, even of a child") from None
        except OSError as error:
            raise InspectError(f"cannot start a helper process: {error.strerror}") from None
        try:
            self._empty(home)
        except BaseException:
            self.close()
            raise

    def _empty(self, home: int) -> None:
        self._wait()
        self._request(_SET_OPTIONS, _DIES_WITH_TRACER | _MARKS_CALLS)
        self._blank = self._registers()
        self._stub = self._blank["rip"]
        try:
            self._memory = os.open(f"/proc/{self._process.pid}/mem", os.O_RDWR)
            self.write(self._stub, _STUB)
        except OSError as error:
            raise InspectError(f"cannot write to a helper process: {error.strerror}") from None
        self.map(home, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC)
        self.write(home, _STUB)
        self._stub, after = home, home + mmap.PAGESIZE
        self._inject(MUNMAP, 0, home)
        self._inject(MUNMAP, after, _USER_SPACE_END - after)

    def close(self) -> None:
        if self._memory >= 0:
            os.close(self._memory)
            self._memory = -1
        if self._process.returncode is None:
            self._process.returncode = -signal.SIGKILL
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._process.pid, signal.SIGKILL)
                while os.WIFSTOPPED(os.waitpid(self._process.pid, 0)[1]):
                    pass

    def read(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._memory, size, address)
        except OSError:
            return b""

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._memory, data, address)

    def map(self, address: int, size: int, access: int = _ALL_ACCESS) -> None:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED | _MAP_NORESERVE
        if self._inject(MMAP, address, size, access, flags, -1, 0) != address:
            raise InspectError(f"a helper process cannot get {size >> 10:,} kB of memory")

    def tick_every(self, microseconds: int) -> None:
        """Have it stop with SIGPROF whenever it has used that much processor time."""
        interval = self._stub + 64
        self.write(interval, struct.pack("<4q", 0, microseconds, 0, microseconds))
        self._inject(SETITIMER, signal.ITIMER_PROF, interval, 0)

    def enter(self, function: int, arguments: Sequence[int], stack: int, thread: int) -> None:
        """Set up a call of a C function. `thread` is the pointer to thread-local storage."""
        self.write(stack - 8, struct.pack("<Q", self._stub + 2))
        given = dict(zip(X86_64.c_arguments, arguments, strict=False))
        self._set({**self._blank, **given, "rip": function, "rsp": stack - 8, "fs_base": thread})

    def go_to(self, registers: Registers) -> None:
        self._set({**self._blank, **registers})
        state = ctypes.create_string_buffer(VECTOR_STATE_SIZE)
        self._request(_GET_VECTORS, state)
        self._request(_SET_VECTORS, with_vectors(state.raw, registers))

    def registers_at_trap(self) -> Registers:
        registers = self._registers()
        return {**registers, "rip": registers["rip"] - len(TRAP)}

    def resume(self) -> int:
        """Run until a signal, which is never delivered, or a system call, which is never made."""
        self._request(_EMULATE_CALLS)
        return self._wait()

    def has_returned(self) -> bool:
        return self._registers()["rip"] == self._stub + len(_STUB)

    def fault_address(self) -> int:
        details = (ctypes.c_uint64 * 16)()
        self._request(_GET_SIGNAL_INFO, details)
        return int(details[2])

    def system_call(self) -> SystemCall:
        registers = self._registers()
        return SystemCall(registers["orig_rax"], [registers[name] for name in _CALL_ARGUMENTS])

    def answer(self, result: int) -> None:
        self._set({**self._registers(), "rax": result})

    def _inject(self, number: int, *arguments: int) -> int:
        saved = self._registers()
        given = dict(zip(_CALL_ARGUMENTS, arguments, strict=False))
        self._set({**saved, **given, "rax": number, "rip": self._stub})
        # A step may only leave an emulated call, or meet a signal.
        for _ in range(_MAX_TRIES):
            self._request(_SINGLE_STEP)
            self._wait()
            if (after := self._registers())["rip"] == self._stub + 2:
                self._set(saved)
                return after["rax"]
        raise InspectError("a helper process does not make the system call that it is given")

    def _registers(self) -> Registers:
        values = _RegisterFile()
        self._request(_GET_REGISTERS, values)
        return dict(zip(X86_64.kernel_registers, values[:], strict=True))

    def _set(self, registers: Registers) -> None:
        registers = {**registers, "orig_rax": -1}  # Or the kernel may restart a call.
        values = (registers[name] % (1 << 64) for name in X86_64.kernel_registers)
        self._request(_SET_REGISTERS, _RegisterFile(*values))

    def _request(self, request: int, data: object = None) -> None:
        if self._process.returncode is not None:
            raise InspectError("the copy of the process is gone")
        if ptrace(request, self._process.pid, None, data):
            reason = os.strerror(ctypes.get_errno() or errno.EIO)
            raise InspectError(f"cannot control a helper process: {reason}")

    def _wait(self) -> int:
        _, status = os.waitpid(self._process.pid, 0)
        if not os.WIFSTOPPED(status):
            self._process.returncode = os.waitstatus_to_exitcode(status)
            raise InspectError("a helper process was killed, perhaps for want of memory")
        return os.WSTOPSIG(status)


def _ask_to_be_traced() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if ptrace(_TRACE_ME, 0, None, None):
        raise PermissionError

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
from gdb_ext.arch.processors import NATIVE
from gdb_ext.errors import InspectError
from gdb_ext.targets import ptrace
from gdb_ext.targets.backend import native_backend

MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000  # From sys/mman.h.
_ALL_ACCESS = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
_MAX_TRIES = 100


class EmulatedCall(NamedTuple):
    """A system call that the child has asked for."""

    name: str  # Empty unless it is among the back end's `call_numbers`.
    arguments: Sequence[int]


class Tracee:
    """The child has no files, and no memory but one page at `home`. It dies with this process.

    That page starts with the stub: a system call instruction, and then a trap.
    """

    def __init__(self, home: int) -> None:
        self._backend = native_backend()
        self._call_names = {number: name for name, number in self._backend.call_numbers.items()}
        self._memory = -1
        # Python runs hooks as it forks, and would print a Ctrl-C in one of them and then forget it.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            self._process = _start_child()
        except BaseException:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            raise
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            self._empty(home)
        except BaseException:
            self.close()
            raise

    def _empty(self, home: int) -> None:
        """Move the stub to `home`, and unmap everything else."""
        stub_code = self._backend.call_instruction + self._backend.trap_instruction
        self._wait()
        self._request(ptrace.SETOPTIONS, ptrace.O_EXITKILL | ptrace.O_TRACESYSGOOD)
        for note_type, state in self._backend.sandbox_state.items():
            ptrace.write_register_set(self._pid, note_type, state)
        self._blank = self._registers()
        self._stub = self._blank[NATIVE.pc]
        try:
            self._memory = os.open(f"/proc/{self._process.pid}/mem", os.O_RDWR)
            self.write(self._stub, stub_code)
        except OSError as error:
            raise InspectError(f"cannot write to a helper process: {error.strerror}") from None
        self.map(home, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC)
        self.write(home, stub_code)
        self._stub, after = home, home + mmap.PAGESIZE
        self._inject("munmap", 0, home)
        for end in self._backend.user_space_ends:
            if not self._inject("munmap", after, end - after):
                break

    @property
    def _stub_trap(self) -> int:
        return self._stub + len(self._backend.call_instruction)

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
        if self._inject("mmap", address, size, access, flags, -1, 0) != address:
            raise InspectError(f"a helper process cannot get {size >> 10:,} kB of memory")

    def unmap(self, address: int, size: int) -> None:
        self._inject("munmap", address, size)

    def tick_every(self, microseconds: int) -> None:
        """Have the child stop with SIGPROF whenever it has used that much processor time."""
        interval = self._stub + 64  # Room for a struct itimerval, after the stub.
        self.write(interval, struct.pack("<4q", 0, microseconds, 0, microseconds))
        self._inject("setitimer", signal.ITIMER_PROF, interval, 0)

    def enter(self, function: int, arguments: Sequence[int], stack: int, thread: int) -> None:
        """Set up a call of a C function. `thread` is the pointer to thread-local storage."""
        registers, frame = self._backend.call_frame(stack, self._stub_trap)
        self.write(registers[NATIVE.sp], frame)
        registers.update(zip(NATIVE.c_arguments, arguments, strict=False))
        self._set({**self._blank, **registers, NATIVE.pc: function, NATIVE.thread_pointer: thread})

    def go_to(self, registers: Registers) -> None:
        """Give the child a thread's general and vector registers."""
        self._set({**self._blank, **registers})
        size = self._backend.vector_state_size
        state = ptrace.read_register_set(self._pid, ptrace.NT_FPREGSET, size)
        _require(bool(state))
        state = self._backend.with_vectors(state, registers)
        _require(ptrace.write_register_set(self._pid, ptrace.NT_FPREGSET, state))

    def registers_at_trap(self) -> Registers:
        """Return the registers after a SIGTRAP, with the pc at the trap's own address."""
        registers = self._registers()
        registers[NATIVE.pc] -= self._backend.pc_after_trap
        return registers

    def resume(self) -> int:
        """Run until a signal, which is never delivered, or a system call, which is never made.

        Return the signal, or `ptrace.SYSTEM_CALL_STOP`.
        """
        self._request(ptrace.SYSEMU)
        return self._wait()

    def has_returned(self) -> bool:
        """Return whether a SIGTRAP means that the function given to `enter` has returned."""
        return self.registers_at_trap()[NATIVE.pc] == self._stub_trap

    def fault_address(self) -> int:
        signal_info = (ctypes.c_uint64 * 16)()
        self._request(ptrace.GETSIGINFO, signal_info)
        return int(signal_info[2])  # si_addr.

    def strip_signature(self, fault_address: int) -> bool:
        """Return whether a fault came of a signed return address, which is then made plain."""
        mask = NATIVE.return_address_mask
        if not fault_address & ~mask:
            return False
        registers = self._registers()
        if registers[NATIVE.pc] & mask != fault_address & mask:
            return False
        self._set({**registers, NATIVE.pc: fault_address & mask})
        return True

    def system_call(self) -> EmulatedCall:
        registers = self._registers()
        name = self._call_names.get(self._backend.current_call(registers, self.read), "")
        arguments = [registers[register] for register in self._backend.argument_registers]
        return EmulatedCall(name, arguments)

    def answer(self, result: int) -> None:
        """Set the result of the system call at which the child has stopped."""
        self._set({**self._registers(), self._backend.result_register: result})

    def _inject(self, name: str, *arguments: int) -> int:
        """Have the child really make a system call, and return the result."""
        backend, saved = self._backend, self._registers()
        call = dict(zip(backend.argument_registers, arguments, strict=False))
        call[backend.number_register] = backend.call_numbers[name]
        self._set({**saved, **call, NATIVE.pc: self._stub})
        # A step may do no more than leave an emulated call, or meet a signal.
        for _ in range(_MAX_TRIES):
            self._request(ptrace.SINGLESTEP)
            self._wait()
            after = self._registers()
            if after[NATIVE.pc] == self._stub_trap:
                self._set({**saved, **{name: after[name] for name in backend.hidden_at_call}})
                return after[backend.result_register]
        raise InspectError("a helper process does not make the system call that it is given")

    @property
    def _pid(self) -> int:
        if self._process.returncode is not None:
            raise InspectError("the copy of the process is gone")
        return self._process.pid

    def _registers(self) -> Registers:
        registers = ptrace.registers_of(self._pid)
        _require(bool(registers))
        return registers

    def _set(self, registers: Registers) -> None:
        _require(ptrace.set_registers(self._pid, {**registers, **self._backend.no_restart}))

    def _request(self, request: int, data: object = None) -> None:
        _require(not ptrace.request(request, self._pid, None, data))

    def _wait(self) -> int:
        _, status = os.waitpid(self._process.pid, 0)
        if not os.WIFSTOPPED(status):
            self._process.returncode = os.waitstatus_to_exitcode(status)
            raise InspectError("a helper process was killed, perhaps for want of memory")
        return os.WSTOPSIG(status)


def _require(has_succeeded: bool) -> None:
    """Raise an error with errno's text if a ptrace request has failed."""
    if not has_succeeded:
        reason = os.strerror(ctypes.get_errno() or errno.EIO)
        raise InspectError(f"cannot control a helper process: {reason}")


def _start_child() -> subprocess.Popen[bytes]:
    try:
        # The child stops before its first instruction, so any program would do.
        return subprocess.Popen(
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


def _ask_to_be_traced() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if ptrace.request(ptrace.TRACEME, 0, None, None):
        raise PermissionError

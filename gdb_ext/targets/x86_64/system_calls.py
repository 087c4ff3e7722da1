"""The numbers of the system calls in which a thread may sleep, and the registers of a call."""

from __future__ import annotations

from collections.abc import Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.model.memory import Memory
from gdb_ext.targets.ptrace import set_register

# From asm/unistd_64.h.
NAMES = {
    0: "read",
    1: "write",
    2: "open",
    7: "poll",
    19: "readv",
    20: "writev",
    23: "select",
    34: "pause",
    35: "nanosleep",
    40: "sendfile",
    42: "connect",
    43: "accept",
    44: "sendto",
    45: "recvfrom",
    46: "sendmsg",
    47: "recvmsg",
    61: "wait4",
    65: "semop",
    69: "msgsnd",
    70: "msgrcv",
    72: "fcntl",
    73: "flock",
    128: "rt_sigtimedwait",
    130: "rt_sigsuspend",
    202: "futex",
    208: "io_getevents",
    219: "restart_syscall",
    220: "semtimedop",
    230: "clock_nanosleep",
    232: "epoll_wait",
    242: "mq_timedsend",
    243: "mq_timedreceive",
    247: "waitid",
    257: "openat",
    270: "pselect6",
    271: "ppoll",
    275: "splice",
    281: "epoll_pwait",
    288: "accept4",
    299: "recvmmsg",
    307: "sendmmsg",
    327: "preadv2",
    328: "pwritev2",
    426: "io_uring_enter",
    441: "epoll_pwait2",
}
PIDFD_GETFD = 438
ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
_RESULT, _NUMBER = "rax", "orig_rax"
_SYSCALL = bytes.fromhex("0f05")
_INTERRUPTED = (-4, -512, -513, -514, -516)  # EINTR, and the ERESTART codes of linux/errno.h.


def registers_at_call(arguments: Sequence[int], sp: int, pc: int) -> Registers:
    """Return the registers that /proc/PID/syscall tells."""
    return {**dict(zip(ARGUMENTS, arguments, strict=True)), X86_64.sp: sp, X86_64.pc: pc}


def number_of(registers: Registers) -> int:
    """Return the call that a stopped thread is entering or leaving; -1 if there is none."""
    return _signed(registers[_NUMBER])


def result_of(registers: Registers) -> int:
    return _signed(registers[_RESULT])


def was_asleep(memory: Memory, registers: Registers) -> bool:
    """Return whether the stop, or the dump of a core, woke a thread from a system call."""
    if result_of(registers) not in _INTERRUPTED:
        return False
    return memory.read(registers[X86_64.pc] - len(_SYSCALL), len(_SYSCALL)) == _SYSCALL


def set_result(thread: int, result: int) -> None:
    set_register(thread, _RESULT, result)


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)

"""Makes a system call again, after the kernel has decided that it fails with EINTR.

do_signal, in arch/arm64/kernel/signal.c, decides that and forgets the call before a tracer hears of
the stop. So we set the pc back ourselves, and find the first argument, which the result replaced.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import signal
import struct

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.memory import Reader
from gdb_ext.targets import ptrace

SVC = bytes.fromhex("010000d4")
_SIGNAL_INFO_SIZE, _SIGNAL_CODE_AT, _SIGNAL_CODE = 128, 8, struct.Struct("<i")  # Of siginfo_t.
# From linux/ptrace.h: a stop's code, its `op` in struct ptrace_syscall_info, and `op` and args[0].
_SECCOMP_STOP, _SECCOMP_INFO, _CALL_INFO = signal.SIGTRAP | 7 << 8, 3, struct.Struct("<B31xQ")
# From x0 to sp in struct sigcontext, in asm/sigcontext.h.
_X0_TO_SP = 31 * 8
# How far below sp a signal's frame may start: with room for extensions, and without.
_SIGNAL_FRAME_SIZES = (1 << 14, 4704)
_INTERRUPTED = struct.pack("<q", -errno.EINTR)
_ON_SOCKETS = """read readv preadv2 write writev pwritev2 sendfile splice connect accept accept4
    recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg""".split()
# The calls that fail with EINTR though no handler runs, as signal(7) lists them. If the first
# argument is a descriptor, each has the start of its name in /proc.
_FAILING_CALLS = {
    **dict.fromkeys(_ON_SOCKETS, "socket:"),
    **dict.fromkeys(("epoll_pwait", "epoll_pwait2"), "anon_inode:[eventpoll]"),
    "io_uring_enter": "anon_inode:[io_uring]",
    **dict.fromkeys(("semop", "semtimedop", "rt_sigtimedwait", "io_getevents"), ""),
}


def rewound(
    thread: int, registers: Registers, name: str, seen: int | None, read: Reader
) -> Registers | None:
    """Return the registers with which a call is made again; None if its EINTR may be real.

    A thread that is returning from a handler has the same registers, but there the first argument
    that the kernel has is rt_sigreturn's.
    """
    if name not in _FAILING_CALLS:
        return None
    first = _first_argument(thread)
    if first is None:
        first = seen
    if first is None or (seen is not None and first != seen):
        return None
    if seen is None and (_has_signal_frame(registers, read) or not _suits(thread, name, first)):
        return None
    return {**registers, "x0": first, "pc": registers["pc"] - len(SVC)}


def _first_argument(thread: int) -> int | None:
    """Return the kernel's orig_x0; None before Linux 5.3.

    No register set has it. PTRACE_GET_SYSCALL_INFO gives it only for some kinds of stop, which it
    tells by si_code, so the stop is labelled as seccomp's for a moment. To name the call in
    NT_ARM_SYSTEM_CALL and read /proc would not do: recent kernels then copy x0 over orig_x0.
    """
    actual = ctypes.create_string_buffer(_SIGNAL_INFO_SIZE)
    if ptrace.request(ptrace.GETSIGINFO, thread, None, actual):
        return None
    labelled = ctypes.create_string_buffer(actual.raw)
    _SIGNAL_CODE.pack_into(labelled, _SIGNAL_CODE_AT, _SECCOMP_STOP)
    answer = ctypes.create_string_buffer(_CALL_INFO.size)
    try:
        ptrace.request(ptrace.SETSIGINFO, thread, None, labelled)
        ptrace.request(ptrace.GET_SYSCALL_INFO, thread, _CALL_INFO.size, answer)
    finally:
        ptrace.request(ptrace.SETSIGINFO, thread, None, actual)
    kind, first = _CALL_INFO.unpack(answer)
    return int(first) if kind == _SECCOMP_INFO else None


def _has_signal_frame(registers: Registers, read: Reader) -> bool:
    """Return whether a handler has left a frame that returns EINTR to this very place."""
    sp = registers["sp"]
    place = struct.pack("<2Q", sp, registers["pc"])
    for size in _SIGNAL_FRAME_SIZES:
        with contextlib.suppress(MemoryFaultError):
            below = read(sp - size, size)
            at = below.rfind(place, _X0_TO_SP)
            return at >= 0 and below.startswith(_INTERRUPTED, at - _X0_TO_SP)
    return False


def _suits(thread: int, name: str, first: int) -> bool:
    """Return whether a first argument suits a call. A handler's frame may be on another stack."""
    if not _FAILING_CALLS[name]:
        return True
    try:
        file = os.readlink(f"/proc/{thread}/fd/{first & 0xFFFFFFFF}")
    except OSError:
        return False
    return file.startswith(_FAILING_CALLS[name])

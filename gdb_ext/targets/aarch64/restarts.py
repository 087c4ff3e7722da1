"""Makes a system call again, after the kernel has decided that it fails with EINTR.

do_signal, in arch/arm64/kernel/signal.c, decides that and forgets the call before a tracer hears of
the stop. So we set the pc back ourselves, and find the first argument, which the result replaced.
"""

from __future__ import annotations

import contextlib
import errno
import os
import struct

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.memory import Reader
from gdb_ext.targets import ptrace
from gdb_ext.targets.procfs import contents

NT_ARM_SYSTEM_CALL, CALL_NUMBER = 0x404, struct.Struct("<i")
SVC = bytes.fromhex("010000d4")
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
    first = _first_argument(thread, registers["x8"])
    if first is None or (seen is not None and first != seen):
        return None
    if seen is None and (_has_signal_frame(registers, read) or not _suits(thread, name, first)):
        return None
    return {**registers, "x0": first, "pc": registers["pc"] - len(SVC)}


def _first_argument(thread: int, number: int) -> int | None:
    """Return the kernel's orig_x0. Only /proc shows that, and only for a thread in a call."""
    ptrace.write_register_set(thread, NT_ARM_SYSTEM_CALL, CALL_NUMBER.pack(number))
    try:
        fields = contents(f"/proc/{thread}/syscall").split()
    finally:
        ptrace.write_register_set(thread, NT_ARM_SYSTEM_CALL, CALL_NUMBER.pack(-1))
    return int(fields[1], 0) if fields[:1] == [b"%d" % number] else None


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

"""Linux on AArch64: system calls, a few instructions, and the layout of the register sets."""

from __future__ import annotations

import errno
import struct
from collections.abc import Mapping

from gdb_ext.arch.aarch64.description import AARCH64
from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.memory import Reader
from gdb_ext.targets.aarch64.restarts import SVC, rewound
from gdb_ext.targets.backend import RESTART_UNLESS_HANDLED, LoneRegister, TargetBackend, signed_word

# Both tables are from asm-generic/unistd.h.
_CALL_NUMBERS = {
    "write": 64,
    "futex": 98,
    "setitimer": 103,
    "brk": 214,
    "munmap": 215,
    "mmap": 222,
    "mprotect": 226,
    "madvise": 233,
    "perf_event_open": 241,
    "pidfd_getfd": 438,
}
_BLOCKING_CALLS = {
    4: "io_getevents",
    22: "epoll_pwait",
    25: "fcntl",
    32: "flock",
    56: "openat",
    63: "read",
    64: "write",
    65: "readv",
    66: "writev",
    71: "sendfile",
    72: "pselect6",
    73: "ppoll",
    76: "splice",
    95: "waitid",
    98: "futex",
    101: "nanosleep",
    115: "clock_nanosleep",
    128: "restart_syscall",
    133: "rt_sigsuspend",
    137: "rt_sigtimedwait",
    182: "mq_timedsend",
    183: "mq_timedreceive",
    188: "msgrcv",
    189: "msgsnd",
    192: "semtimedop",
    193: "semop",
    202: "accept",
    203: "connect",
    206: "sendto",
    207: "recvfrom",
    211: "sendmsg",
    212: "recvmsg",
    242: "accept4",
    243: "recvmmsg",
    260: "wait4",
    269: "sendmmsg",
    286: "preadv2",
    287: "pwritev2",
    426: "io_uring_enter",
    441: "epoll_pwait2",
}
_NT_ARM_TLS, _NT_ARM_SYSTEM_CALL, _NT_ARM_PAC_ENABLED_KEYS = 0x401, 0x404, 0x40A  # linux/elf.h.
_TRACED_CALL = "syscallno"  # It is -1, except at a stop on entering or leaving a call.
_DIRECTION, _ENTERING = "x7", 0  # At such a stop, the kernel shows in this register which it is.
_LONE_REGISTERS = (
    LoneRegister(AARCH64.thread_pointer, _NT_ARM_TLS, struct.Struct("<Q")),
    LoneRegister(_TRACED_CALL, _NT_ARM_SYSTEM_CALL, struct.Struct("<i")),
)
_NO_RESTART = {_TRACED_CALL: -1}
# A copy lacks the keys with which the target signed its return addresses, so it checks none.
_SANDBOX_STATE = {_NT_ARM_PAC_ENABLED_KEYS: bytes(8)}
_VECTOR_SIZE = 16  # vregs is the start of struct user_fpsimd_state, in asm/ptrace.h.
_VECTOR_SLICES = {
    name: slice(_VECTOR_SIZE * number, _VECTOR_SIZE * (number + 1))
    for number, name in enumerate(AARCH64.vector_registers)
}


def _is_svc(address: int, read: Reader) -> bool:
    try:
        return read(address, len(SVC)) == SVC
    except MemoryFaultError:
        return False


class _Backend:
    """At any other stop, or in a core, the kernel has already rewound a call that it restarts."""

    call_numbers: Mapping[str, int] = _CALL_NUMBERS
    blocking_calls: Mapping[int, str] = _BLOCKING_CALLS

    lone_registers: tuple[LoneRegister, ...] = _LONE_REGISTERS
    number_register, result_register = "x8", "x0"
    argument_registers: tuple[str, ...] = AARCH64.c_arguments[:6]
    hidden_at_call: tuple[str, ...] = (_DIRECTION,)
    no_restart = _NO_RESTART

    call_instruction = SVC
    trap_instruction = bytes.fromhex("000020d4")  # brk #0
    pc_after_trap = 0
    identity_function = bytes.fromhex("c0035fd6")  # ret

    user_space_ends: tuple[int, ...] = tuple(1 << bits for bits in (52, 48, 47))
    sandbox_state: Mapping[int, bytes] = _SANDBOX_STATE
    vector_state_size = 528

    def current_call(self, registers: Registers, read: Reader) -> int:
        if registers.get(_TRACED_CALL, -1) >= 0:
            return registers[_TRACED_CALL]
        pc = registers["pc"]
        if _is_svc(pc, read) or _is_svc(pc - len(SVC), read):
            return signed_word(registers["x8"])
        return -1

    def call_result(self, registers: Registers, read: Reader) -> int:
        if registers.get(_TRACED_CALL, -1) >= 0:
            if registers[_DIRECTION] == _ENTERING:
                return -errno.ENOSYS
        elif _is_svc(registers["pc"], read):
            return RESTART_UNLESS_HANDLED
        return signed_word(registers["x0"])

    def is_by_call(self, registers: Registers, read: Reader) -> bool:
        return self.current_call(registers, read) in _BLOCKING_CALLS

    def restarting(
        self, thread: int, registers: Registers, first_argument: int | None, read: Reader
    ) -> Registers | None:
        if registers[_TRACED_CALL] >= 0:
            return {**registers, "x0": RESTART_UNLESS_HANDLED}
        name = _BLOCKING_CALLS.get(registers["x8"], "")
        return rewound(thread, registers, name, first_argument, read)

    def call_frame(self, stack_top: int, return_address: int) -> tuple[Registers, bytes]:
        return {"sp": stack_top, "x30": return_address}, b""

    def vectors_in(self, state: bytes) -> Registers:
        return {name: int.from_bytes(state[at], "little") for name, at in _VECTOR_SLICES.items()}

    def with_vectors(self, state: bytes, registers: Registers) -> bytes:
        changed = bytearray(state)
        for name in _VECTOR_SLICES.keys() & registers.keys():
            changed[_VECTOR_SLICES[name]] = registers[name].to_bytes(_VECTOR_SIZE, "little")
        return bytes(changed)


BACKEND: TargetBackend = _Backend()

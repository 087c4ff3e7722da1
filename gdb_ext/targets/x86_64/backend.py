"""Linux on x86-64: system calls, a few instructions, and the layout of the vector registers."""

from __future__ import annotations

from collections.abc import Mapping

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.model.memory import Reader
from gdb_ext.targets.backend import RESTART_UNLESS_HANDLED, LoneRegister, TargetBackend, signed_word

# Both tables are from asm/unistd_64.h.
_CALL_NUMBERS = {
    "write": 1,
    "mmap": 9,
    "mprotect": 10,
    "munmap": 11,
    "brk": 12,
    "madvise": 28,
    "setitimer": 38,
    "futex": 202,
    "perf_event_open": 298,
    "pidfd_getfd": 438,
}
_BLOCKING_CALLS = {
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
# xmm_space in struct user_fpregs_struct, in sys/user.h.
_XMM_OFFSET, _XMM_SIZE = 160, 16
_XMM_SLICES = {
    name: slice(_XMM_OFFSET + _XMM_SIZE * number, _XMM_OFFSET + _XMM_SIZE * (number + 1))
    for number, name in enumerate(X86_64.vector_registers)
}
_NO_RESTART = {"orig_rax": -1}
_SANDBOX_STATE: dict[int, bytes] = {}


class _Backend:
    call_numbers: Mapping[str, int] = _CALL_NUMBERS
    blocking_calls: Mapping[int, str] = _BLOCKING_CALLS

    lone_registers: tuple[LoneRegister, ...] = ()
    number_register = result_register = "rax"
    argument_registers: tuple[str, ...] = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
    hidden_at_call: tuple[str, ...] = ()
    no_restart = _NO_RESTART

    call_instruction = bytes.fromhex("0f05")  # syscall
    trap_instruction = bytes.fromhex("cc")  # int3
    pc_after_trap = 1
    identity_function = bytes.fromhex("4889f8 c3")  # mov %rdi,%rax; ret

    user_space_ends: tuple[int, ...] = (0x7FFFFFFFF000,)
    sandbox_state: Mapping[int, bytes] = _SANDBOX_STATE
    vector_state_size = 512

    def current_call(self, registers: Registers, read: Reader) -> int:
        return signed_word(registers["orig_rax"])

    def call_result(self, registers: Registers, read: Reader) -> int:
        return signed_word(registers["rax"])

    def is_by_call(self, registers: Registers, read: Reader) -> bool:
        size = len(self.call_instruction)
        return read(registers["rip"] - size, size) == self.call_instruction

    def restarting(
        self, thread: int, registers: Registers, first_argument: int | None, read: Reader
    ) -> Registers | None:
        return {**registers, "rax": RESTART_UNLESS_HANDLED}

    def call_frame(self, stack_top: int, return_address: int) -> tuple[Registers, bytes]:
        return {"rsp": stack_top - 8}, return_address.to_bytes(8, "little")

    def vectors_in(self, state: bytes) -> Registers:
        return {name: int.from_bytes(state[part], "little") for name, part in _XMM_SLICES.items()}

    def with_vectors(self, state: bytes, registers: Registers) -> bytes:
        changed = bytearray(state)
        for name in _XMM_SLICES.keys() & registers.keys():
            changed[_XMM_SLICES[name]] = registers[name].to_bytes(_XMM_SIZE, "little")
        return bytes(changed)


BACKEND: TargetBackend = _Backend()

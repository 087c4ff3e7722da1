"""What tracing a process, running a copy of it and reading its core need of a processor.

A port supplies `BACKEND` in `targets/<Architecture.folder>/backend.py`.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.model.memory import Reader

# ERESTARTNOHAND in linux/errno.h. The kernel then makes the call again, unless a signal handler
# runs first: in that case the call returns EINTR, as it should.
RESTART_UNLESS_HANDLED = -514


class LoneRegister(NamedTuple):
    """A register that is not in NT_PRSTATUS, but at the start of a register set of its own."""

    name: str
    note_type: int
    layout: struct.Struct


class TargetBackend(Protocol):
    # The system calls that we make or emulate: their numbers, by name.
    call_numbers: Mapping[str, int]
    # The system calls in which a thread may sleep, and which are safe to restart, by number.
    blocking_calls: Mapping[int, str]

    lone_registers: tuple[LoneRegister, ...]
    # The registers of a system call.
    number_register: str
    argument_registers: tuple[str, ...]
    result_register: str
    hidden_at_call: tuple[str, ...]  # The kernel borrows these while a thread stops at a call.
    no_restart: Registers  # Values that keep the kernel from restarting an interrupted call.

    # Machine code.
    call_instruction: bytes  # Makes a system call.
    trap_instruction: bytes
    pc_after_trap: int  # How far past a trap's address the kernel reports the pc.
    identity_function: bytes  # A C function that returns its first argument.

    user_space_ends: tuple[int, ...]  # Those that a kernel may have, from the highest.
    sandbox_state: Mapping[int, bytes]  # Register sets to give a sandbox, if the kernel has them.
    vector_state_size: int  # Of the register set NT_FPREGSET.

    def current_call(self, registers: Registers, read: Reader) -> int:
        """Return the system call that a stopped thread is entering or leaving; -1 if none."""

    def call_result(self, registers: Registers, read: Reader) -> int:
        """Return that call's result. An error is a negated errno, and ENOSYS means entering."""

    def is_by_call(self, registers: Registers, read: Reader) -> bool:
        """Return whether the pc is where an interrupted call leaves it, in a core too."""

    def restarting(
        self, thread: int, registers: Registers, first_argument: int | None, read: Reader
    ) -> Registers | None:
        """Return the registers with which a call that has given EINTR is made again, if it can be.

        The first argument is given if the call was seen before. If the pc is set back, the kernel
        makes the call even after a signal's handler.
        """

    def call_frame(self, stack_top: int, return_address: int) -> tuple[Registers, bytes]:
        """Return the registers with which a C function starts, and the bytes at its sp."""

    def vectors_in(self, state: bytes) -> Registers:
        """Return the vector registers in an NT_FPREGSET."""

    def with_vectors(self, state: bytes, registers: Registers) -> bytes:
        """Return an NT_FPREGSET, changed to hold the vector registers among `registers`."""


@cache
def backend_for(arch: Architecture) -> TargetBackend:
    backend: TargetBackend = import_module(f"gdb_ext.targets.{arch.folder}.backend").BACKEND
    return backend


@cache
def native_backend() -> TargetBackend:
    """Return the back end of this machine's processor, the only one that can be traced."""
    return backend_for(NATIVE)


def signed_word(word: int) -> int:
    return word - (1 << 64) if word >> 63 else word

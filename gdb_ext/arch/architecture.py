"""What shared code needs to know about a processor."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

# Values by register name. A register whose value is not known is absent.
Registers = dict[str, int]
# Every processor's page size is a multiple of this, so such a block is all mapped or all unmapped.
MIN_PAGE_SIZE = 4096


class Architecture(NamedTuple):
    """One processor under Linux. `pc`, `sp` and the like are registers' names, as gdb has them."""

    name: str
    folder: str  # The name of the folders that hold code for this processor alone.
    elf_machine: int
    page_size: int  # The smallest that Linux uses on this processor.
    # The types of the ELF relocations that fill in a pointer.
    absolute_relocation: int  # A symbol's address, plus an addend.
    relative_relocation: int  # The file's load address, plus an addend.
    pc: str
    sp: str
    return_register: str  # The register whose unwind rule gives a frame's return address.
    call_size: int  # Of every call instruction, where there is a link register; otherwise zero.
    return_address_mask: int  # The bits of a saved return address that are not its signature.
    frame_pointer: str  # C's.
    slot_register: str  # We tell gdb where a language's frame is by this register: GHC's Sp.
    thread_pointer: str
    thread_pointer_in_qemu: str  # Its name in qemu's gdb stub.
    thread_block_size: int  # How far below the thread pointer a pthread_t may point.
    flags: str
    dwarf_registers: tuple[str, ...]  # In the order of their DWARF numbers.
    kernel_registers: tuple[str, ...]  # In the order that ptrace and core files use.
    vector_registers: tuple[str, ...]
    vector_bits: tuple[str | int, ...]  # The path to a vector's 128 bits, in gdb's union for it.
    first_dwarf_vector: int  # The DWARF number of the first vector register.
    callee_saved: tuple[str, ...]
    c_arguments: tuple[str, ...]
    watch_registers: int  # How many words hardware watchpoints can cover at once.
    has_loose_prologues: bool  # Whether gdb takes any moves and sums for a C function's prologue.
    # The code that a signal handler returns to, if that has no unwind rows, and how far above the
    # stack pointer it has the interrupted `kernel_registers`.
    signal_return: bytes
    signal_context: int
    veneer_size: int  # Of the code by which a linker extends a call's reach; zero if it needs none.
    # Given the bytes of the instruction at the pc, the registers and a reader of words, returns
    # the addresses that can run next.
    successors: Callable[[bytes, Registers, Callable[[int], int]], frozenset[int]]
    # Given a reader of a C function's first bytes, says whether it starts by building a frame.
    builds_frame: Callable[[Callable[[int], bytes]], bool]
    # Given a C function's code from where it has set the frame pointer, returns how far below that
    # it puts the stack pointer; None if that varies.
    locals_size: Callable[[bytes], int | None]
    # Given an address and the bytes before it, returns the target of the call that ends there: zero
    # if the call is indirect, and None if there is no call.
    call_before: Callable[[int, bytes], int | None]
    # Given code, its address and a target, says whether the code may jump there.
    may_jump_to: Callable[[bytes, int, int], bool]

    def dwarf_number(self, register: str) -> int | None:
        """Return a register's DWARF number; None if there is no register of that name."""
        if register in self.dwarf_registers:
            return self.dwarf_registers.index(register)
        if register in self.vector_registers:
            return self.first_dwarf_vector + self.vector_registers.index(register)
        return None

    def is_thread(self, pthread: int, thread_pointer: int) -> bool:
        """Return whether a pthread_t is that of the OS thread with a thread pointer."""
        return 0 <= thread_pointer - pthread <= self.thread_block_size

    @property
    def has_link_register(self) -> bool:
        """Whether a call leaves its return address in a register, and not on the stack."""
        return self.return_register != self.pc

    @property
    def preserved(self) -> tuple[str, ...]:
        """The registers that are known in a caller's frame too, and the link register."""
        link = [self.return_register] * self.has_link_register
        return self.pc, self.sp, *self.callee_saved, self.thread_pointer, *link

    @property
    def at_call(self) -> tuple[str, ...]:
        """The preserved registers, and those of a C function's first three arguments."""
        return *self.preserved, *self.c_arguments[:3]

    @property
    def general(self) -> tuple[str, ...]:
        """The general registers, the pc and the thread pointer."""
        return *self.dwarf_registers, self.thread_pointer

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
    frame_pointer: str  # We tell gdb where a language's frame is by this register.
    thread_pointer: str
    flags: str
    dwarf_registers: tuple[str, ...]  # In the order of their DWARF numbers.
    kernel_registers: tuple[str, ...]  # In the order that ptrace and core files use.
    vector_registers: tuple[str, ...]
    first_dwarf_vector: int  # The DWARF number of the first vector register.
    callee_saved: tuple[str, ...]
    c_arguments: tuple[str, ...]
    watch_registers: int  # How many words hardware watchpoints can cover at once.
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

    @property
    def preserved(self) -> tuple[str, ...]:
        """The registers that are known in a caller's frame too."""
        return self.pc, self.sp, *self.callee_saved, self.thread_pointer

    @property
    def at_call(self) -> tuple[str, ...]:
        """The preserved registers, and those of a C function's first three arguments."""
        return *self.preserved, *self.c_arguments[:3]

    @property
    def general(self) -> tuple[str, ...]:
        """The general registers, the pc and the thread pointer."""
        return *self.dwarf_registers, self.thread_pointer

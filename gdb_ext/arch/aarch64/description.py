"""AArch64 under Linux. The register numbers and conventions are those of AAPCS64 and AADWARF64."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.arch.architecture import Architecture, Registers

GENERAL_REGISTERS = tuple(f"x{number}" for number in range(31))
# Linux gives user space 48 bits unless it is asked for more. A signature fills those above.
_ADDRESS_MASK = (1 << 48) - 1
_PROLOGUE_SIZE = 16


def _successors(code: bytes, registers: Registers, word_at: Callable[[int], int]) -> frozenset[int]:
    from gdb_ext.arch.aarch64 import decoder as a64

    pc, word = registers["pc"], int.from_bytes(code, "little")
    for distance in (a64.jump_distance(word), a64.call_distance(word)):
        if distance is not None:
            return frozenset([pc + distance])
    if (distance := a64.branch_distance(word)) is not None:
        return frozenset([pc + distance, pc + a64.SIZE])
    if (number := a64.target_register(word)) is not None:
        return frozenset([registers.get(f"x{number}", 0) & _ADDRESS_MASK])
    return frozenset([pc + a64.SIZE])


def _builds_frame(first_bytes: Callable[[int], bytes]) -> bool:
    """Look for a move of sp, which may follow a landing pad or the signing of the link register."""
    from gdb_ext.arch.aarch64 import decoder as a64

    return any(map(a64.stack_change, a64.instructions(first_bytes(_PROLOGUE_SIZE))))


def _locals_size(code: bytes) -> int | None:
    from gdb_ext.arch.aarch64 import decoder as a64

    size, is_prologue = 0, True
    for word in a64.instructions(code):
        is_prologue = is_prologue and a64.is_sequential(word)
        if (change := a64.stack_change(word)) is None:
            return None
        size -= change * is_prologue
    return size


def _call_before(address: int, code: bytes) -> int | None:
    from gdb_ext.arch.aarch64 import decoder as a64

    if address % a64.SIZE:
        return None
    word = int.from_bytes(code[-a64.SIZE :], "little")
    if (distance := a64.call_distance(word)) is not None:
        return address - a64.SIZE + distance
    return 0 if a64.is_indirect_call(word) else None


def _may_jump_to(code: bytes, start: int, target: int) -> bool:
    from gdb_ext.arch.aarch64 import decoder as a64

    return a64.veneer_target(code, start) == target or any(
        target - start - a64.SIZE * number in (a64.jump_distance(word), a64.branch_distance(word))
        for number, word in enumerate(a64.instructions(code))
    )


AARCH64 = Architecture(
    name="AArch64",
    folder="aarch64",
    page_size=4096,
    elf_machine=183,
    absolute_relocation=257,  # R_AARCH64_ABS64
    relative_relocation=1027,  # R_AARCH64_RELATIVE
    pc="pc",
    sp="sp",
    return_register="x30",
    call_size=4,
    return_address_mask=_ADDRESS_MASK,
    frame_pointer="x29",
    slot_register="x20",
    thread_pointer="tpidr",
    thread_pointer_in_qemu="TPIDR_EL0",
    thread_block_size=4096,  # glibc's struct pthread has under 2 KiB, and musl's far less.
    flags="cpsr",
    dwarf_registers=(*GENERAL_REGISTERS, "sp", "pc"),
    kernel_registers=(*GENERAL_REGISTERS, "sp", "pc", "cpsr"),  # user_pt_regs in asm/ptrace.h.
    vector_registers=tuple(f"v{number}" for number in range(32)),
    vector_bits=("q", "u", 0),
    first_dwarf_vector=64,
    callee_saved=GENERAL_REGISTERS[19:30],
    c_arguments=GENERAL_REGISTERS[:8],
    watch_registers=4,  # What most cores have. The architecture allows from 2 to 16.
    has_loose_prologues=True,
    signal_return=bytes.fromhex("681180d2 010000d4"),  # mov x8, #__NR_rt_sigreturn; svc #0
    signal_context=128 + 176 + 8,  # Past siginfo, the start of ucontext, and the fault's address.
    veneer_size=12,
    successors=_successors,
    builds_frame=_builds_frame,
    locals_size=_locals_size,
    call_before=_call_before,
    may_jump_to=_may_jump_to,
)

"""x86-64 under Linux. The register numbers and conventions are those of the System V ABI."""

from __future__ import annotations

import re
from collections.abc import Callable

from gdb_ext.arch.architecture import Architecture, Registers

_NUMBERED = tuple(f"r{number}" for number in range(8, 16))
# Instructions and DWARF number the first eight registers differently.
ENCODED_REGISTERS = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *_NUMBERED)
_DWARF_REGISTERS = ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *_NUMBERED, "rip")
XMM = len(ENCODED_REGISTERS)  # We number xmm0 and the rest from here.
_DWARF_XMM = 17
# struct user_regs_struct in sys/user.h.
_KERNEL_REGISTERS = """r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs
    eflags rsp ss fs_base gs_base ds es fs gs""".split()
_PUSH_RBP, _ENDBR_SIZE = 0x55, 4
_PUSHES = range(0x50, 0x58)
_CALL_SIZES = (5, 2, 3, 6, 7, 4)

# A pattern for the ModRM byte of an operand that is relative to rip, with any register.
RIP_OPERAND = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"


def dwarf_number(register: int) -> int:
    """Return the DWARF number of a register, given its number in instructions."""
    if register >= XMM:
        return register - XMM + _DWARF_XMM
    return _DWARF_REGISTERS.index(ENCODED_REGISTERS[register])


def _successors(code: bytes, registers: Registers, word_at: Callable[[int], int]) -> frozenset[int]:
    from gdb_ext.arch.x86_64 import decoder as x86

    pc = registers["rip"]
    following = pc + len(code)
    shape = x86.try_decode(code, 0)
    if shape is None or shape.size != len(code):
        return frozenset([following])  # The decoder knows every instruction that branches.

    def value(register: int) -> int:
        if register == x86.NO_REGISTER:
            return 0
        return following if register == x86.RIP else registers[ENCODED_REGISTERS[register]]

    if shape.opcode in x86.RETURNS:
        return frozenset([word_at(registers["rsp"])])
    if shape.flow in (x86.NEXT, x86.END):
        return frozenset([following])
    if shape.flow == x86.BRANCH:
        return frozenset([pc + shape.target(code, 0), following])
    # The bytes after a jump may be data, such as an info table, which a breakpoint would corrupt.
    if shape.constant_size:
        return frozenset([pc + shape.target(code, 0)])
    if shape.direct != x86.NO_REGISTER:
        return frozenset([value(shape.direct)])
    address = shape.displacement(code, 0) + value(shape.base) + value(shape.scaled) * shape.scale
    return frozenset([word_at(address % (1 << 64))])


def _builds_frame(first_bytes: Callable[[int], bytes]) -> bool:
    """Look for `push %rbp`, which may follow an `endbr64`."""
    code = first_bytes(_ENDBR_SIZE + 1)
    return _PUSH_RBP in (code[0], code[_ENDBR_SIZE])


def _locals_size(code: bytes) -> int | None:
    from gdb_ext.arch.x86_64 import decoder as x86

    size, at, is_prologue = 0, 0, True
    while at < len(code):
        if (shape := x86.try_decode(code, at)) is None:
            return None
        is_prologue = is_prologue and shape.flow == x86.NEXT
        if x86.written_register(shape) == x86.RSP:
            if (added := shape.added_constant(code, at)) is None:
                return None
            size -= added * is_prologue
        elif shape.opcode in _PUSHES and is_prologue:
            size += 8
        at += shape.size
    return size


def _call_before(address: int, code: bytes) -> int | None:
    from gdb_ext.arch.x86_64 import decoder as x86

    for size in _CALL_SIZES:
        start = len(code) - size
        shape = x86.try_decode(code, start)
        if shape and (shape.flow, shape.size) == (x86.CALL, size):
            return address + shape.constant(code, start) if shape.constant_size else 0
    return None


def _may_jump_to(code: bytes, start: int, target: int) -> bool:
    for jump in re.finditer(rb"(?s)(?=(?:\xe9|\x0f[\x80-\x8f])(....)|\xeb(.))", code):
        operand = jump.lastindex or 0
        distance = int.from_bytes(jump[operand], "little", signed=True)
        if start + jump.end(operand) + distance == target:
            return True
    return False


X86_64 = Architecture(
    name="x86-64",
    folder="x86_64",
    page_size=4096,
    elf_machine=62,
    absolute_relocation=1,  # R_X86_64_64
    relative_relocation=8,  # R_X86_64_RELATIVE
    pc="rip",
    sp="rsp",
    return_register="rip",
    call_size=0,
    return_address_mask=(1 << 64) - 1,
    frame_pointer="rbp",
    slot_register="rbp",
    thread_pointer="fs_base",
    thread_pointer_in_qemu="fs_base",
    thread_block_size=0,
    flags="eflags",
    dwarf_registers=_DWARF_REGISTERS,
    kernel_registers=tuple(_KERNEL_REGISTERS),
    vector_registers=tuple(f"xmm{number}" for number in range(16)),
    vector_bits=("uint128",),
    first_dwarf_vector=_DWARF_XMM,
    callee_saved=("rbx", "rbp", "r12", "r13", "r14", "r15"),
    c_arguments=("rdi", "rsi", "rdx", "rcx", "r8", "r9"),
    watch_registers=4,
    has_loose_prologues=False,
    signal_return=b"",
    signal_context=0,
    veneer_size=0,
    successors=_successors,
    builds_frame=_builds_frame,
    locals_size=_locals_size,
    call_before=_call_before,
    may_jump_to=_may_jump_to,
)

"""Decodes enough of x86-64 to follow generated code: lengths, operands and jumps.

Registers go by their numbers in instructions. A test compares the results with objdump's.
"""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.errors import BadDataError

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 = range(16)
RIP, NO_REGISTER = 16, -1

# Where control goes after an instruction.
NEXT, BRANCH, JUMP, INDIRECT_JUMP, CALL, END = range(6)

STORE, LOAD, LEA, STORE_CONSTANT, LOAD_CONSTANT, SIGN_EXTEND = 0x89, 0x8B, 0x8D, 0xC7, 0xB8, 0x63
WITH_CONSTANT = (0x81, 0x83)  # Arithmetic, in which `register` is one of the next three.
ADD, SUBTRACT, COMPARE = 0, 5, 7
RETURNS = (0xC2, 0xC3)
LOOPS = range(0xE0, 0xE4)  # These branch on rcx.
ESCAPE = 0x0F00  # Added to an opcode that follows 0x0F.

KEY_SIZE = 4
MAX_SIZE = 15
_MAX_SHAPES = 200_000
_WIDTH_PREFIXES = frozenset(b"\x66\xf2\xf3")
_PREFIXES = _WIDTH_PREFIXES.union(b"\x26\x2e\x36\x3e\x64\x65\x67\xf0")
_VEX_2, _VEX_3, _EVEX = 0xC5, 0xC4, 0x62
_LONGEST_HEAD = 7  # After the prefixes: an EVEX prefix, an opcode, and the ModRM and SIB bytes.
_ARITHMETIC = range(0, 0x40, 8)
_HAS_OPERAND = frozenset(
    [
        *(first + form for first in _ARITHMETIC for form in range(4)),
        *(0x63, 0x69, 0x6B, *range(0x80, 0x90), 0xC0, 0xC1, 0xC6, 0xC7),
        *(*range(0xD0, 0xD4), *range(0xD8, 0xE0), 0xF6, 0xF7, 0xFE, 0xFF),
    ]
)
_ESCAPED_WITHOUT_OPERAND = frozenset(
    [0x05, 0x0B, 0x31, 0x77, 0xA2, *range(0x80, 0x90), *range(0xC8, 0xD0)]
)
_BYTE_CONSTANT = frozenset(
    [
        *(first + 4 for first in _ARITHMETIC),
        *(0x6A, 0x6B, *range(0x70, 0x80), 0x80, 0x83, 0xA8, *range(0xB0, 0xB8), 0xC0, 0xC1, 0xC6),
        *(*LOOPS, 0xEB),
        *(ESCAPE + code for code in (*range(0x70, 0x74), 0xA4, 0xAC, 0xBA, 0xC2, 0xC4, 0xC5, 0xC6)),
    ]
)
_FULL_CONSTANT = frozenset(
    [
        *(first + 5 for first in _ARITHMETIC),
        *(0x68, 0x69, 0x81, 0xA9, *range(0xB8, 0xC0), 0xC7, 0xE8, 0xE9),
        *range(ESCAPE + 0x80, ESCAPE + 0x90),
    ]
)
_FLOWS = {
    **dict.fromkeys((*range(0x70, 0x80), *range(ESCAPE + 0x80, ESCAPE + 0x90)), BRANCH),
    **dict.fromkeys(LOOPS, BRANCH),
    **dict.fromkeys((*RETURNS, 0xCC, 0xF4, ESCAPE + 0x0B), END),
    0xE8: CALL,
    0xE9: JUMP,
    0xEB: JUMP,
}
_FLOWS_OF_FF = {2: CALL, 4: INDIRECT_JUMP}
_VEX_MAPS = {1: ESCAPE, 2: 0x380F00, 3: 0x3A0F00}


class InstructionShape(NamedTuple):
    """An instruction without its displacement and constant, which are read from the code."""

    size: int
    opcode: int
    flow: int
    prefix: int  # The last prefix that selects a width, or zero.
    is_wide: bool
    register: int  # The reg field of the ModRM byte, which for some opcodes picks the operation.
    direct: int  # The other operand, if it is a register.
    base: int  # A memory operand's address is base + scaled * scale + displacement.
    scaled: int
    scale: int
    displacement_size: int
    constant_size: int
    is_exotic: bool  # Whether there is a segment, lock or vector prefix, or several prefixes.

    def displacement(self, code: bytes, at: int) -> int:
        end = at + self.size - self.constant_size
        return int.from_bytes(code[end - self.displacement_size : end], "little", signed=True)

    def constant(self, code: bytes, at: int) -> int:
        end = at + self.size
        return int.from_bytes(code[end - self.constant_size : end], "little", signed=True)

    def target(self, code: bytes, at: int) -> int:
        """Return where a direct jump or call goes, as an offset in the code."""
        end = at + self.size
        return end + int.from_bytes(code[end - self.constant_size : end], "little", signed=True)

    def referent(self, code: bytes, at: int) -> int:
        """Return the target of an operand that is relative to rip, as an offset in the code."""
        end = at + self.size
        last = end - self.constant_size
        return end + int.from_bytes(code[last - 4 : last], "little", signed=True)

    def added_constant(self, code: bytes, at: int) -> int | None:
        """Return what is added to the register `direct`, if the instruction only adds."""
        if self.opcode in WITH_CONSTANT and self.register in (ADD, SUBTRACT):
            return self.constant(code, at) * (1 if self.register == ADD else -1)
        return None


class InstructionDecoder:
    """Decodes a whole program quickly, by remembering what an instruction's first bytes imply."""

    def __init__(self) -> None:
        self.shapes: dict[bytes, InstructionShape] = {}  # By the first `KEY_SIZE` bytes.

    def decode(self, code: bytes, at: int) -> InstructionShape:
        shape = self.shapes.get(code[at : at + KEY_SIZE]) or self.try_decode(code, at)
        if shape is None:
            raise BadDataError("an instruction cannot be decoded")
        return shape

    def try_decode(self, code: bytes, at: int) -> InstructionShape | None:
        key = code[at : at + KEY_SIZE]
        shape = self.shapes.get(key)
        if shape is None and (shape := try_decode(code, at)):
            head_size = shape.size - shape.displacement_size - shape.constant_size
            if head_size <= KEY_SIZE and len(self.shapes) < _MAX_SHAPES:
                self.shapes[key] = shape
        return shape


def try_decode(code: bytes, start: int) -> InstructionShape | None:
    """Return the instruction at `start`, or None if its opcode or operand is cut off or unknown."""
    code = code[start : start + MAX_SIZE]
    available = len(code)
    code += bytes(_LONGEST_HEAD)  # So that no read below needs a check of its own.
    head = _opcode(code)
    if head is None:
        return None
    prefix, rex, opcode, at, is_exotic = head
    register = direct = base = scaled = NO_REGISTER
    scale, displacement_size = 1, 0
    flow = _FLOWS.get(opcode, NEXT)
    is_escaped = opcode >= ESCAPE and opcode - ESCAPE not in _ESCAPED_WITHOUT_OPERAND
    if opcode in _HAS_OPERAND or is_escaped:
        mode, register, other = code[at] >> 6, code[at] >> 3 & 7 | (rex & 4) << 1, code[at] & 7
        at += 1
        if mode == 3:
            direct = other | (rex & 1) << 3
        else:
            displacement_size = (0, 1, 4)[mode]
            has_sib = other == RSP
            if has_sib:
                sib = code[at]
                at += 1
                scale, scaled, other = 1 << (sib >> 6), sib >> 3 & 7 | (rex & 2) << 2, sib & 7
                if scaled == RSP:
                    scaled = NO_REGISTER
            if mode == 0 and other == RBP:
                base, displacement_size = NO_REGISTER if has_sib else RIP, 4
            else:
                base = other | (rex & 1) << 3
        if opcode == 0xFF:
            flow = _FLOWS_OF_FF.get(register, NEXT)
    if at > available:
        return None
    is_wide = bool(rex & 8)
    constant_size = _constant_size(opcode, register, prefix, is_wide)
    if opcode & ~7 == LOAD_CONSTANT:
        opcode, direct = LOAD_CONSTANT, opcode & 7 | (rex & 1) << 3
    size = at + displacement_size + constant_size
    operands = register, direct, base, scaled, scale, displacement_size, constant_size
    return InstructionShape(size, opcode, flow, prefix, is_wide, *operands, is_exotic)


def _opcode(code: bytes) -> tuple[int, int, int, int, bool] | None:
    """Return the width prefix, the REX bits, the opcode, the position after it, and `is_exotic`."""
    at = prefix = rex = 0
    while code[at] in _PREFIXES:
        if code[at] in _WIDTH_PREFIXES:
            prefix = code[at]
        at += 1
    is_exotic = at > bool(prefix)
    if code[at] & 0xF0 == 0x40:
        rex, at = code[at], at + 1
    if at >= MAX_SIZE:
        return None
    first, second = code[at], code[at + 1]
    # The vector prefixes hold the REX bits inverted.
    if first == _VEX_2:
        return 0, ~second >> 5 & 4, ESCAPE + code[at + 2], at + 3, True
    if first in (_VEX_3, _EVEX):
        if second & 7 not in _VEX_MAPS:
            return None
        after = at + (4 if first == _VEX_3 else 5)
        return 0, ~second >> 5 & 7, _VEX_MAPS[second & 7] + code[after - 1], after, True
    if first != 0x0F:
        return prefix, rex, first, at + 1, is_exotic
    if second in (0x38, 0x3A):
        return prefix, rex, (second << 16) + ESCAPE + code[at + 2], at + 3, is_exotic
    return prefix, rex, ESCAPE + second, at + 2, is_exotic


def _constant_size(opcode: int, register: int, prefix: int, is_wide: bool) -> int:
    if opcode == RETURNS[0]:
        return 2
    is_test = register in (0, 1)
    if opcode in _BYTE_CONSTANT or opcode >> 16 == 0x3A or (opcode == 0xF6 and is_test):
        return 1
    if is_wide and opcode & ~7 == LOAD_CONSTANT:
        return 8
    if opcode in _FULL_CONSTANT or (opcode == 0xF7 and is_test):
        return 2 if prefix == 0x66 and not is_wide else 4
    return 0


_ONLY_READS = frozenset([0x38, 0x39, 0x3A, 0x3B, 0x84, 0x85, ESCAPE + 0x1F, ESCAPE + 0x2E])
_TO_REGISTER = frozenset(
    [
        *(first + form for first in _ARITHMETIC for form in (2, 3)),
        *(SIGN_EXTEND, 0x69, 0x6B, 0x8A, LOAD, LEA),
        *(ESCAPE + code for code in (*range(0x40, 0x50), 0xAF, 0xB6, 0xB7, 0xBE, 0xBF)),
    ]
)


def writes_operand(shape: InstructionShape) -> bool:
    """Return whether `direct`, or the memory operand, may be changed. In doubt, return True."""
    if shape.opcode in (0x80, *WITH_CONSTANT):
        return shape.register != COMPARE
    if shape.opcode in (0xF6, 0xF7):
        return shape.register in (2, 3)
    return shape.opcode not in _ONLY_READS and shape.opcode not in _TO_REGISTER and not shape.flow


def written_register(shape: InstructionShape) -> int:
    """Return the general register that an instruction names as its result, if it has one."""
    if shape.opcode in _TO_REGISTER:
        return shape.register
    return shape.direct if shape.opcode < ESCAPE and writes_operand(shape) else NO_REGISTER

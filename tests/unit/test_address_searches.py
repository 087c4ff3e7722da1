"""The searches for addresses in code and in memory may find too many, but never too few."""

import random
import struct

import pytest

from gdb_ext.haskell.stepping.held_words import may_be_within
from gdb_ext.haskell.x86_64.code_references import mentions

START, FILE = 0x48_0000, range(0x40_0000, 0x90_0000)
# The bytes before an address, its size, whether it is relative, and whether it is loaded from.
INSTRUCTIONS = {
    "mov $a,%ebx": ("bb", 4, False, False),
    "movq $a,-0x100(%r12)": ("49c7842400ffffff", 4, False, False),
    "lea a(%rip),%r14": ("4c8d35", 4, True, False),
    "mov a(%rip),%rax": ("488b05", 4, True, True),
    "jmp *a(%rip)": ("ff25", 4, True, True),
    "jmp a": ("e9", 4, True, False),
    "jne a": ("0f85", 4, True, False),
    "call a": ("e8", 4, True, False),
    "short jmp a": ("eb", 1, True, False),
    "short jb a": ("72", 1, True, False),
}


@pytest.mark.parametrize("instruction", INSTRUCTIONS)
def test_an_address_is_found_among_any_other_bytes(instruction):
    opcode, size, is_relative, is_loaded = INSTRUCTIONS[instruction]
    chance = random.Random(instruction)
    for _ in range(100):
        before = chance.randbytes(chance.randrange(9)) + bytes.fromhex(opcode)
        end = START + len(before) + size
        address = chance.choice(FILE) if size == 4 else end + chance.randrange(-128, 128)
        operand = (address - end * is_relative).to_bytes(size, "little", signed=True)
        code = before + operand + chance.randbytes(chance.randrange(5))
        assert (address, is_loaded) in set(mentions(code, START, FILE))


@pytest.mark.parametrize("seed", range(20))
def test_every_word_in_a_range_is_selected(seed):
    chance = random.Random(seed)
    start = chance.choice([0x40_0000, 0x42_0000_0000, 0x5555_FFF0_0000]) + chance.randrange(1 << 24)
    wanted = range(start, start + chance.randrange(1, 1 << chance.randrange(1, 36)))
    inside = [wanted[0], wanted[-1], *(chance.choice(wanted) for _ in range(50))]
    words = [*inside, start ^ 0x80 << 32]
    selected = may_be_within(struct.pack(f"<{len(words)}Q", *words), wanted)
    assert selected == b"\1" * len(inside) + b"\0"

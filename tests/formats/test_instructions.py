"""The decoder of GHC's machine code, against objdump."""

import re

import pytest

from gdb_ext.haskell.x86_64.register_flow import R14, RBP, RBX, RSI, straight_line, used_before_set
from tests.support.building import haskell, run

REGISTERS = [
    *"rax rcx rdx rbx rsp rbp rsi rdi".split(),
    *(f"r{number}" for number in range(8, 16)),
    *(f"xmm{number}" for number in range(16)),
]


def test_every_instruction_of_a_real_binary():
    listing = run(["objdump", "-d", "-w", haskell("shop", "9.6", "-g3 -O1").binary])
    lines = dict(re.findall(r":\t([0-9a-f ]+)\t([^#<\n]*)", listing))
    decoded = 0
    for digits, text in lines.items():
        code = bytes.fromhex(digits)
        ours = next(straight_line(code + bytes(16)), None)
        if ours is None or "(bad)" in text or text.startswith((".byte", "rex", "data16")):
            continue
        decoded += 1
        assert ours.end == len(code), text
        assert list(straight_line(code[:-1])) == [], text
        operands = text.split()[-1]
        if ours.is_copy:
            assert operands == f"%{REGISTERS[ours.reads[0]]},%{REGISTERS[ours.writes]}", text
        if ours.stack_offset is not None:
            assert operands.startswith(f"{ours.stack_offset:#x}(%rbp),"), text
        target = operands.rpartition(",")[2].removeprefix("%")
        if target in REGISTERS and not re.search("cmp|test|comis", text):
            assert REGISTERS[ours.writes] == target, text
    assert decoded > 10_000


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("4c89f3 488b4307", {R14}),  # mov %r14,%rbx; mov 7(%rbx),%rax
        ("31db 4801de", {RSI}),  # xor %ebx,%ebx; add %rbx,%rsi
        ("48895d08 ff23 4c89f0", {RBX, RBP}),  # mov %rbx,8(%rbp); jmp *(%rbx); mov %r14,%rax
        ("488b04dd00100000", {RBX}),  # mov 0x1000(,%rbx,8),%rax
        ("498b0424", {12}),  # mov (%r12),%rax
    ],
)
def test_registers_used_before_they_are_set(code, used):
    assert used_before_set(bytes.fromhex(code)) == used

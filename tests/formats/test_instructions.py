"""The x86-64 decoder, and what is built on it, against objdump."""

import re

from gdb_ext.arch.x86_64.description import X86_64
from gdb_ext.haskell.x86_64.register_flow import straight_line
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


def expected_successors(text, following, registers):
    """From objdump's text of an instruction, where memory holds its own address plus one."""
    text = re.sub(r"^(bnd|notrack|addr32|repz) +", "", text)
    branch = re.match(r"(j\w+|loop\w*|call|ret) *(\*?)(\S*)", text)
    if branch is None:
        return {following}
    mnemonic, is_indirect, operand = branch.groups()
    values = {**registers, "rip": following, None: 0}
    if mnemonic == "ret":
        return {registers["rsp"] + 1}
    if not is_indirect:
        return {int(operand, 16), *([] if mnemonic in ("jmp", "call") else [following])}
    if memory := re.fullmatch(r"(-?0x\w+)?\((?:%(\w+))?(?:,%(\w+),(\d))?\)", operand):
        offset, base, index, scale = memory.groups()
        return {int(offset or "0", 16) + values[base] + values[index] * int(scale or 1) + 1}
    return {registers[operand.removeprefix("%")]}


def test_the_successors_of_every_instruction_of_the_c_library():
    libc = run(["cc", "-print-file-name=libc.so.6"]).strip()
    listing = run(["objdump", "-d", "-w", "-j", ".text", libc])
    rows = re.findall(r"^ +([0-9a-f]+):\t([0-9a-f ]+)\t([^#<\n]*)", listing, re.M)
    registers = {name: 0x100000 * number for number, name in enumerate(REGISTERS[:16], start=1)}
    branches = 0
    for digits, (address, text) in {raw: (at, text) for at, raw, text in rows}.items():
        code, pc = bytes.fromhex(digits), int(address, 16)
        found = X86_64.successors(code, {**registers, "rip": pc}, lambda at: at + 1)
        assert found == expected_successors(text, pc + len(code), registers), text
        branches += found != {pc + len(code)}
    assert branches > 10_000

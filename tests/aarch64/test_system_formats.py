"""AArch64's relocations, instructions and system calls, against binutils and Linux's headers."""

import random
import re

import pytest
from elftools.elf.elffile import ELFFile

from gdb_ext.binary.relocatable import ObjectFile
from gdb_ext.haskell.evaluation.aarch64 import relocations
from gdb_ext.targets.aarch64.backend import BACKEND
from tests.support.building import run, toolchain

pytestmark = pytest.mark.aarch64

TEXT = 0x9000_0000
# Each use of a symbol, and how many bits the distance to that may have.
USES = {
    "b {}": 27,
    "bl {}+8": 27,
    "b.ne {}": 20,
    "ldr x3, {}": 20,
    "tbz x5, #33, {}": 15,
    "adr x9, {}+3": 20,
    "adrp x17, {}+4097": 31,
    "add x1, x2, :lo12:{}+5": 31,
    "ldrb w1, [x2, :lo12:{}+1]": 31,
    "ldrh w1, [x2, :lo12:{}+2]": 31,
    "ldr w1, [x2, :lo12:{}+4]": 31,
    "str x1, [x2, :lo12:{}+8]": 31,
    "ldr q1, [x2, :lo12:{}]": 31,
    "adrp x4, :got:{0}; ldr x5, [x4, :got_lo12:{0}]": 31,
    ".long {}-.+7": 30,
    ".long {}": 20,
    ".quad {}+1": 31,
    ".quad {}-.": 31,
}
DYNAMIC = {1025, 1026, 1027}


def assembled(folder, text):
    (folder / "code.s").write_text(text + "\n")
    run(["aarch64-linux-gnu-as", "code.s", "-o", "code.o"], folder)
    return ObjectFile((folder / "code.o").read_bytes(), "code.o")


@pytest.mark.parametrize("seed", range(5))
def test_relocations_agree_with_the_linker(tmp_path, seed):
    draw, lines, addresses = random.Random(seed), [], {}
    for number, (use, bits) in enumerate([*USES.items()] * 8):
        most = (1 << bits) - 8192
        addresses[f"s{number}"] = TEXT + draw.randrange(-most, most, 16)
        lines.append(use.format(f"s{number}"))
    code = assembled(tmp_path, "\n".join(lines))
    symbols = [f"--defsym={name}={address}" for name, address in addresses.items()]
    options = ["--no-relax", f"-Ttext={TEXT:x}", "-e0", *symbols]
    run(["aarch64-linux-gnu-ld", *options, "code.o", "-o", "linked"], tmp_path)
    with open(tmp_path / "linked", "rb") as file:
        text, table = map(ELFFile(file).get_section_by_name, (".text", ".got"))
        expected, slots = text.data(), memoryview(table.data()).cast("Q").tolist()
    ours, met = bytearray(code.section(1)[0]), set()
    for offset, number, symbol, addend in code.relocations(1):
        kind, target = relocations.RELOCATIONS[number], addresses[symbol.name.decode()] + addend
        if kind.is_indirect:
            target = table["sh_addr"] + 8 * slots.index(target)
        value = target - (TEXT + offset) * kind.is_relative
        if kind.encode:
            value = kind.encode(*kind.field.unpack_from(ours, offset), target, TEXT + offset)
        kind.field.pack_into(ours, offset, value)
        met.add(number)
    assert ours == expected
    assert met == relocations.RELOCATIONS.keys() - DYNAMIC


@pytest.mark.parametrize(
    ("number", "distance"), [(282, 1 << 27), (282, 2), (280, 1 << 20), (275, 1 << 32), (286, 4)]
)
def test_a_target_that_does_not_fit_is_refused(number, distance):
    assert relocations.RELOCATIONS[number].encode(0, TEXT + distance, TEXT) is None


def test_our_instructions_are_the_assemblers(tmp_path):
    pairs = ["x0, x1", "x2, x3", "x4, x5", "x6, x7", "x8, x30"]
    resolving = [
        *(f"stp {pair}, [sp, #-16]!" for pair in pairs),
        "mov x0, #0; ldr x16, 1f; blr x16; mov x16, x0",
        *(f"ldp {pair}, [sp], #16" for pair in reversed(pairs)),
        "br x16; 1: .quad 0x123456789a",
    ]
    for text, ours in {
        ";".join(resolving): relocations.resolving_jump(0x123456789A),
        "ldr x16, 1f; br x16; 1: .quad 0x123456789a": relocations.far_jump(0x123456789A),
        "mov x8, #-1; svc #0": relocations.REFUSED_CALL,
        "svc #0": BACKEND.call_instruction,
        "brk #0": BACKEND.trap_instruction,
        "ret": BACKEND.identity_function,
    }.items():
        assert assembled(tmp_path, text).section(1)[0] == ours, text


def test_system_calls_have_the_kernels_numbers():
    header = toolchain("arm64-ghc-9.6").parent / "root/usr/include/asm-generic/unistd.h"
    rows = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())
    ours = [*BACKEND.call_numbers.items(), *(row[::-1] for row in BACKEND.blocking_calls.items())]
    assert set(ours) <= {(name, int(number)) for name, number in rows}

"""The AArch64 scanner, on made-up code. The words are the GNU assembler's, for the text by each."""

import random
import struct

import pytest

from gdb_ext.errors import MemoryFaultError
from gdb_ext.haskell.aarch64 import scanner
from gdb_ext.haskell.backend import LiteralCall, Store

START, SLOT, CLOSURE, TEXT, CALLEE = 0x40_1000, 0x9C_E010, 0x9D_0AB8, 0x88_0123, 0x42_5000
WORDS = {
    "mov x18, x22": 0xAA1603F2,
    "mov x22, x17": 0xAA1103F6,
    "sub x17, x20, #16": 0xD1004291,
    "cmp x17, x28": 0xEB1C023F,
    "cmp x18, #3": 0xF1000E5F,
    "b.lo .+64": 0x54000203,
    "cbz x18, .+64": 0xB4000212,
    "bl .+4096": 0x94000400,
    "sub x20, x20, #16": 0xD1004294,
    "sxtb x17, w18": 0x93401E51,
    "strh w18, [x21]": 0x790002B2,
    "str x23, [x20, #8]": 0xF9000697,
    "fadd d31, d12, d13": 0x1E6D299F,
    "ldr x18, [x22]": 0xF94002D2,
    "ldur x18, [x19, #-16]": 0xF85F0272,
    "br x18": 0xD61F0240,
    "ret": 0xD65F03C0,
    "str x1, [x0, #8]": 0xF9000401,
    "stur x1, [x0, #-8]": 0xF81F8001,
    "str x1, [x0], #8": 0xF8008401,
    "str xzr, [x0]": 0xF900001F,
    "str x1, [x0, x3, lsl #3]": 0xF8237801,
    "stp x1, x2, [x0, #-8]": 0xA93F8801,
    "stlr x1, [x0]": 0xC89FFC01,
    "stlxr w3, x1, [x0]": 0xC803FC01,
    "swpal x1, x2, [x0]": 0xF8E18002,
    "casal x1, x2, [x0]": 0xC8E1FC02,
    "str w1, [x0]": 0xB9000001,
    "ldr x1, [x0]": 0xF9400001,
}


def assembled(*lines, start=START):
    """Each line is a key of WORDS, or a function from its address to some words."""
    words = []
    for line in lines:
        words += line(start + 4 * len(words)) if callable(line) else [WORDS[line]]
    return struct.pack(f"<{len(words)}I", *words)


def adrp(register, address):
    def encode(at):
        pages = (address >> 12) - (at >> 12)
        return [0x90000000 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5 | register]

    return encode


def add(register, amount):
    return lambda at: [0x91000000 | amount % 4096 << 10 | register << 5 | register]


def take(register, address):
    return lambda at: adrp(register, address)(at) + add(register, address)(at)


def load(register, slot):
    ldr = 0xF9400000 | slot % 4096 // 8 << 10 | register << 5 | register
    return lambda at: [*adrp(register, slot)(at), ldr]


def jump(target, opcode=0x14000000):
    return lambda at: [opcode | (target - at) // 4 & 0x3FFFFFF]


def call(target):
    return jump(target, 0x94000000)


def word_at(address):
    if address != SLOT:
        raise MemoryFaultError(address)
    return CLOSURE


def addresses(*lines, start=START):
    return list(scanner.addresses_in(assembled(*lines, start=start), start, word_at))


@pytest.mark.parametrize("seed", range(5))
def test_an_address_is_found_at_any_distance(seed):
    chance = random.Random(seed)
    for _ in range(200):
        start, register = chance.randrange(1 << 32, 1 << 46, 4), chance.randrange(29)
        far, tag = start + chance.randrange(-1 << 31, 1 << 31), chance.randrange(8)
        near = start + chance.randrange(-1 << 26, 1 << 26, 4)
        found = addresses(take(register, far), add(register, tag), jump(near), start=start)
        assert found == [(far + tag, False), (near, True)]


def test_a_label_is_read_from_the_global_offset_table_if_that_can_be_read():
    assert addresses(load(23, SLOT), add(23, 1), load(24, SLOT + 8)) == [(CLOSURE + 1, False)]
    code = assembled(load(23, SLOT), call(CALLEE))
    assert list(scanner.call_targets(code, START)) == [(SLOT, True), (CALLEE, False)]


def test_a_page_lasts_until_its_register_is_written():
    assert addresses(adrp(18, TEXT), "cmp x17, x28", add(18, TEXT)) == [(TEXT, False)]
    assert addresses(adrp(18, TEXT), "mov x18, x22", add(18, TEXT)) == []
    assert addresses(adrp(18, TEXT), call(CALLEE), add(18, TEXT)) == []


def test_a_far_jump_and_llvms_tail_call_are_jumps():
    assert addresses(take(18, CALLEE), "br x18") == [(CALLEE, True)]
    assert addresses(call(CALLEE), "ret") == [(CALLEE, True)]


def test_a_page_that_the_linker_has_made_an_adr():
    adr = 0x10000000 | 0x2000 >> 2 << 5 | 18
    assert addresses(lambda at: [adr], add(18, 0x48)) == [(START + 0x2048, False)]


CHECKS = ("sub x17, x20, #16", "cmp x17, x28", "b.lo .+64", "bl .+4096", "cbz x18, .+64")


def test_a_thunk_that_unpacks_a_literal():
    def literal(*lines):
        return scanner.literal_call(assembled(*CHECKS, *lines), START, word_at)

    ending = "sub x20, x20, #16", jump(CALLEE)
    assert literal(take(23, TEXT), *ending) == LiteralCall(TEXT, CALLEE, 0)
    assert literal(take(23, TEXT), load(22, SLOT), *ending) == LiteralCall(TEXT, CALLEE, CLOSURE)
    assert literal("ldr x18, [x22]", "br x18", take(23, TEXT), *ending) is None
    assert literal(take(24, TEXT), *ending) is None


def test_only_the_runtimes_checks_may_branch_in_straight_code():
    assert scanner.is_straight(assembled(*CHECKS, jump(CALLEE)))
    assert not scanner.is_straight(assembled(*CHECKS, "cmp x18, #3", "b.lo .+64", jump(CALLEE)))
    assert not scanner.is_straight(assembled(*CHECKS))


def test_a_procedure_ends_where_it_enters_the_collector():
    procedure = assembled(*CHECKS, "ldr x18, [x22]", "br x18", "ldur x18, [x19, #-16]", "br x18")
    assert scanner.up_to_collector_entry(procedure + assembled(*CHECKS)) == procedure


def test_a_procedure_with_no_check_and_no_frame_ends_at_its_jump():
    procedure = assembled(take(23, TEXT), jump(CALLEE))
    assert scanner.up_to_collector_entry(procedure + assembled(*CHECKS)) == procedure


def test_the_registers_that_a_return_point_reads():
    code = assembled("mov x18, x22", "fadd d31, d12, d13", "cmp x18, #3", "br x18")
    assert scanner.registers_read(code + assembled("str x23, [x20, #8]")) == {"x22", "v12", "v13"}


@pytest.mark.parametrize(
    ("line", "bits"),
    [("cmp x18, #3", 64), ("sxtb x17, w18", 8), ("strh w18, [x21]", 16), ("cbz x18, .+64", 0)],
)
def test_a_results_width_is_followed_through_a_copy(line, bits):
    assert scanner.bits_used(assembled("mov x18, x22", "mov x22, x17", line), "x22") == bits
    assert scanner.bits_used(assembled("mov x22, x17", "mov x18, x22", line), "x22") == 0


@pytest.mark.parametrize(
    ("line", "offset", "store"),
    [
        ("str x1, [x0, #8]", 8, Store(new=11)),
        ("str x1, [x0, #8]", 0, None),
        ("stur x1, [x0, #-8]", -8, Store(new=11)),
        ("str x1, [x0], #8", -8, Store(new=11)),
        ("str xzr, [x0]", 0, Store()),
        ("str x1, [x0, x3, lsl #3]", 8, Store(new=11)),
        ("stp x1, x2, [x0, #-8]", 0, Store(new=22)),
        ("stlr x1, [x0]", 0, Store(new=11)),
        ("stlxr w3, x1, [x0]", 0, Store(new=11, has_failed=True)),
        ("swpal x1, x2, [x0]", 0, Store(old=22, new=11)),
        ("casal x1, x2, [x0]", 0, Store(old=11)),
        ("str w1, [x0]", 0, None),
        ("ldr x1, [x0]", 0, None),
    ],
)
def test_a_store(line, offset, store):
    registers = {"x0": CLOSURE, "x1": 11, "x2": 22, "x3": 1}
    assert scanner.store_before(b"\0\0\0" + assembled(line), registers, CLOSURE + offset) == store


@pytest.mark.parametrize("seed", range(5))
def test_any_bytes_can_be_scanned(seed):
    chance = random.Random(seed)
    for _ in range(100):
        code, start = chance.randbytes(chance.randrange(200)), START + chance.randrange(8)
        offsets = scanner.offsets_that_mention(code, start, range(-1 << 40, 1 << 40), word_at)
        assert all(0 <= offset < len(code) and not (start + offset) % 4 for offset in offsets)
        assert code.startswith(scanner.up_to_collector_entry(code))
        assert scanner.bits_used(code, "x22") in (0, 8, 16, 32, 64)
        assert "x31" not in scanner.registers_read(code)
        scanner.literal_call(code, start, word_at)

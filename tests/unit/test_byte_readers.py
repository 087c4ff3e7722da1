"""The readers of DWARF and machine code, on made-up bytes."""

import random
import struct

import pytest

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.binary import dwarf_lines, leb128
from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.readers import dwarf_procedures
from gdb_ext.haskell.x86_64.register_flow import used_before_set


def test_an_abbreviation_with_one_attribute_twice_is_damage():
    name = (dwarf.AT_NAME, dwarf.FORM_STRING, 0)
    with pytest.raises(BadDataError):
        dwarf_procedures.Shapes(
            ((1, dwarf.Abbreviation(dwarf.TAG_SUBPROGRAM, True, (name, name))),)
        )


def test_a_source_note_without_a_span_is_damage():
    note = dwarf.Abbreviation(0x5B00, False, ((0x2B00, dwarf.FORM_STRING, 0),))
    with pytest.raises(BadDataError, match="no span"):
        dwarf_procedures.Shapes(((1, note),))


def test_variable_length_integers():
    assert leb128.encode_unsigned(12857) == b"\xb9\x64"
    assert leb128.encode_signed(-129) == b"\xff\x7e"
    for number in (2**bits + step for bits in range(65) for step in (-1, 0, 1)):
        encoded = leb128.encode_unsigned(number)
        assert leb128.unsigned(b"\xff" + encoded + b"\xff", 1) == (number, 1 + len(encoded))
        for each in (number, -number):
            assert leb128.signed(leb128.encode_signed(each), 0)[0] == each
    with pytest.raises(BadDataError):
        leb128.unsigned(b"\x80" * 1000 + b"\0", 0)


def test_any_bytes_decode_or_are_refused():
    chance = random.Random(3)
    for _ in range(3000):
        try:
            assert 1 <= x86.InstructionDecoder().decode(chance.randbytes(15), 0).size < 30
        except BadDataError as error:
            assert "cannot be decoded" in str(error)


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("4c89f3 488b4307", {x86.R14}),  # mov %r14,%rbx; mov 7(%rbx),%rax
        ("31db 4801de", {x86.RSI}),  # xor %ebx,%ebx; add %rbx,%rsi
        (
            "48895d08 ff23 4c89f0",
            {x86.RBX, x86.RBP},
        ),  # mov %rbx,8(%rbp); jmp *(%rbx); mov %r14,%rax
        ("488b04dd00100000", {x86.RBX}),  # mov 0x1000(,%rbx,8),%rax
        ("498b0424", {x86.R12}),  # mov (%r12),%rax
    ],
)
def test_registers_used_before_they_are_set(code, used):
    assert used_before_set(bytes.fromhex(code)) == used


class Sections:
    """Stands for an ELF file that has these sections."""

    def __init__(self, **contents):
        self._contents = contents

    def data(self, name):
        return self._contents.get(name[1:], b"")

    def part(self, name, offset, size):
        return self.data(name)[offset : offset + size]


def mostly_small_bytes(chance, count):
    """Small numbers are valid opcodes and lengths, and so lead further into a reader."""
    return bytes(chance.randrange(chance.choice([2, 24, 256])) for _ in range(count))


def line_table(chance):
    version, body = chance.randint(2, 5), mostly_small_bytes(chance, chance.randrange(60))
    start = bytes([8, 0]) if version == 5 else b""
    data = struct.pack("<H", version) + start + struct.pack("<I", chance.randrange(30)) + body
    return dwarf_lines.read_line_table(Sections(debug_line=struct.pack("<I", len(data)) + data), 0)


def unwind_entry(chance):
    common = b"\xff\xff\xff\xff\1" + chance.choice([b"", b"zR", b"zPLR"]) + b"\0"
    common += mostly_small_bytes(chance, chance.randrange(12))
    entry = bytes(4) + mostly_small_bytes(chance, chance.randrange(40))
    data = b"".join(struct.pack("<I", len(each)) + each for each in (common, entry))
    return cfi.debug_frame_entry(Sections(debug_frame=data), 4 + len(common))


def unit(chance):
    body = struct.pack("<HI", chance.randint(2, 5), 0) + mostly_small_bytes(chance, 20)
    abbreviations = mostly_small_bytes(chance, chance.randrange(30))
    elf = Sections(debug_info=struct.pack("<I", len(body)) + body, debug_abbrev=abbreviations)

    def refuse(warning):
        raise BadDataError(warning)

    return list(dwarf.read_units(elf, refuse))


@pytest.mark.parametrize("read", [line_table, unwind_entry, unit])
def test_any_bytes_are_read_or_are_bad_data(read):
    refused = 0
    for seed in range(3000):
        try:
            read(random.Random(seed))
        except BadDataError:
            refused += 1
    assert 0 < refused < 3000

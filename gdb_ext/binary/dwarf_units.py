"""Units, abbreviations and attribute values of .debug_info, versions 2 to 5.

pyelftools takes twenty times as long as gdb's whole start-up to read a large program, so this
path is written by hand and tested against it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gdb_ext.binary import leb128
from gdb_ext.binary.elf import Elf, string_at
from gdb_ext.binary.reading import byte_at, string_end, unpack_at, whole_rows
from gdb_ext.errors import BadDataError
from gdb_ext.text import decode

TAG_FORMAL_PARAMETER, TAG_LEXICAL_BLOCK, TAG_COMPILE_UNIT = 0x05, 0x0B, 0x11
TAG_TYPEDEF, TAG_INLINED_SUBROUTINE, TAG_BASE_TYPE = 0x16, 0x1D, 0x24
TAG_SUBPROGRAM, TAG_VARIABLE, TAG_DWARF_PROCEDURE = 0x2E, 0x34, 0x36
TAG_MEMBER, TAG_STRUCTURE_TYPE = 0x0D, 0x13
AT_PRODUCER = 0x25
AT_SIBLING, AT_LOCATION, AT_NAME, AT_BYTE_SIZE, AT_STMT_LIST = 0x01, 0x02, 0x03, 0x0B, 0x10
AT_LOW_PC, AT_HIGH_PC, AT_LANGUAGE, AT_COMP_DIR = 0x11, 0x12, 0x13, 0x1B
AT_ENCODING, AT_EXTERNAL, AT_TYPE = 0x3E, 0x3F, 0x49
AT_BIT_SIZE, AT_CALLING_CONVENTION, AT_DATA_MEMBER_LOCATION, AT_RANGES = 0x0D, 0x36, 0x38, 0x55
CC_NO_CALL = 0x03
ATE_FLOAT, ATE_SIGNED, ATE_UNSIGNED = 0x04, 0x05, 0x07
FORM_ADDR, FORM_DATA2, FORM_STRING, FORM_BLOCK1 = 0x01, 0x05, 0x08, 0x0A
FORM_DATA1, FORM_STRP, FORM_REF4, FORM_INDIRECT, FORM_SEC_OFFSET = 0x0B, 0x0E, 0x13, 0x16, 0x17
FORM_EXPRLOC, FORM_FLAG_PRESENT, FORM_LINE_STRP, FORM_IMPLICIT_CONST = 0x18, 0x19, 0x1F, 0x21
FORM_DATA4, FORM_REF_ADDR, FORM_ADDRX, AT_ADDR_BASE = 0x06, 0x10, 0x1B, 0x73
_FORM_SDATA = 0x0D

# The size of each form that has a fixed one, by its DW_FORM constant (DWARF 5, table 7.6).
FIXED_SIZES = {
    **dict.fromkeys((0x19, 0x21), 0),
    **dict.fromkeys((0x0B, 0x0C, 0x11, 0x25, 0x29), 1),
    **dict.fromkeys((0x05, 0x12, 0x26, 0x2A), 2),
    **dict.fromkeys((0x27, 0x2B), 3),
    **dict.fromkeys((0x06, 0x0E, 0x10, 0x13, 0x17, 0x1C, 0x1D, 0x1F, 0x28, 0x2C), 4),
    **dict.fromkeys((0x1F20, 0x1F21), 4),
    **dict.fromkeys((0x01, 0x07, 0x14, 0x20, 0x24), 8),
    0x1E: 16,
}
_LEB_FORMS = frozenset((0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02))
_BLOCK_LENGTH_SIZES = {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: 0, 0x18: 0}  # Zero means LEB128.
# The bytes that a DWARF 5 header has for a signature or an id, by its DW_UT constant.
_EXTRA_HEADER_SIZES = {2: 12, 4: 8, 5: 8, 6: 12}
_STRING_SECTIONS = {FORM_STRP: ".debug_str", FORM_LINE_STRP: ".debug_line_str"}
_RANGE = struct.Struct("<QQ")
_RESERVED_LENGTHS = 0xFFFFFFF0

Value = int | str | bytes
Values = dict[int, Value]  # By attribute.


class Abbreviation(NamedTuple):
    tag: int
    has_children: bool
    attributes: tuple[tuple[int, int, int], ...]  # Name, form, and the value of an implicit form.


class CompilationUnit(NamedTuple):
    offset: int
    end: int
    version: int
    abbreviations_at: int
    root: Values
    children_at: int
    forms: dict[int, int]  # Of the root's attributes.

    def number(self, attribute: int) -> int | None:
        value = self.root.get(attribute)
        return value if isinstance(value, int) else None

    def text(self, attribute: int) -> str:
        value = self.root.get(attribute)
        return value if isinstance(value, str) else ""


def read_abbreviations(data: bytes, position: int, until: int = 0) -> dict[int, Abbreviation]:
    """Return the abbreviation table at `position`. With `until`, stop after that code."""
    table: dict[int, Abbreviation] = {}
    while until not in table:
        code, position = leb128.unsigned(data, position)
        if not code:
            break
        tag, position = leb128.unsigned(data, position)
        has_children = bool(byte_at(data, position))
        position += 1
        attributes = []
        while True:
            name, position = leb128.unsigned(data, position)
            form, position = leb128.unsigned(data, position)
            if not name and not form:
                break
            constant = 0
            if form == FORM_IMPLICIT_CONST:
                constant, position = leb128.signed(data, position)
            attributes.append((name, form, constant))
        table[code] = Abbreviation(tag, has_children, tuple(attributes))
    return table


def read_value(elf: Elf, data: bytes, position: int, form: int) -> tuple[Value, int]:
    """Return one attribute's value, and the position after it."""
    if form == FORM_INDIRECT:
        form, position = leb128.unsigned(data, position)
    if form in FIXED_SIZES:
        end = position + FIXED_SIZES[form]
        number = int.from_bytes(data[position:end], "little")
        if form in _STRING_SECTIONS:
            return string_at(elf.data(_STRING_SECTIONS[form]), number), end
        return number, end
    if form == FORM_STRING:
        end = string_end(data, position)
        return decode(data[position:end]), end + 1
    if form in _LEB_FORMS:
        return leb128.unsigned(data, position)
    if form == _FORM_SDATA:
        return leb128.signed(data, position)
    if form in _BLOCK_LENGTH_SIZES:
        start = position + _BLOCK_LENGTH_SIZES[form]
        size = int.from_bytes(data[position:start], "little")
        if start == position:
            size, start = leb128.unsigned(data, position)
        return data[start : start + size], start + size
    raise BadDataError(f"unknown attribute form {form:#x}")


def read_attributes(
    elf: Elf, data: bytes, position: int, abbreviation: Abbreviation
) -> tuple[dict[int, Value], int]:
    """Return one entry's values by attribute, and the position after them."""
    values: dict[int, Value] = {}
    for name, form, constant in abbreviation.attributes:
        if form == FORM_IMPLICIT_CONST:
            values[name] = constant
        else:
            values[name], position = read_value(elf, data, position, form)
    return values, position


def unit_extents(elf: Elf, warn: Callable[[str], None]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of every unit of a known kind, and call `warn` for the others."""
    data = elf.data(".debug_info")
    offset = 0
    while offset + 11 <= len(data):
        length, version = unpack_at("<IH", data, offset)
        end = offset + 4 + length
        if length == 0xFFFFFFFF:
            warn("units in 64-bit DWARF were skipped")
            end = offset + 12 + int.from_bytes(data[offset + 4 : offset + 12], "little")
        elif length >= _RESERVED_LENGTHS or end > len(data):
            warn(".debug_info is damaged, so some units are missing")
            return
        elif not 2 <= version <= 5:
            warn(f"units of the unknown DWARF version {version} were skipped")
        else:
            yield offset, end
        offset = end


def read_units(elf: Elf, warn: Callable[[str], None]) -> Iterator[CompilationUnit]:
    """Yield every unit that can be read, and call `warn` for each of the others."""
    for offset, _ in unit_extents(elf, warn):
        try:
            yield unit_at(elf, offset)
        except BadDataError:
            warn("damaged units in .debug_info were skipped")


def listed_ranges(elf: Elf) -> dict[int, list[tuple[int, int]]]:
    """Return the ranges that .debug_aranges has for each unit's offset. Units may be missing."""
    data, at, ranges = elf.data(".debug_aranges"), 0, {}
    while at + 16 <= len(data):
        length, version, unit, address_size = unpack_at("<IHIB", data, at)
        if (version, address_size) != (2, 8):
            break
        rows = whole_rows(_RANGE, data[at + 16 : at + 4 + length])
        ranges[unit] = [(start, start + size) for start, size in rows if size]
        at += 4 + length
    return ranges


def unit_at(elf: Elf, offset: int) -> CompilationUnit:
    """Return the header and the root entry of the unit at an offset in .debug_info."""
    data = elf.data(".debug_info")
    length, version = unpack_at("<IH", data, offset)
    end = min(offset + 4 + length, len(data))
    if version < 5:
        (abbreviations_at,) = unpack_at("<I", data, offset + 6)
        position = offset + 11
    else:
        kind, _, abbreviations_at = unpack_at("<BBI", data, offset + 6)
        position = offset + 12 + _EXTRA_HEADER_SIZES.get(kind, 0)
    code, position = leb128.unsigned(data, position)
    table = read_abbreviations(elf.data(".debug_abbrev"), abbreviations_at, until=code)
    if code not in table:
        raise BadDataError(f"unknown abbreviation {code}")
    root, position = read_attributes(elf, data, position, table[code])
    forms = {name: form for name, form, _ in table[code].attributes}
    return CompilationUnit(offset, end, version, abbreviations_at, root, position, forms)

"""Line programs of .debug_line, versions 2 to 5. On the hot path; tested against pyelftools."""

from __future__ import annotations

import os
from typing import NamedTuple

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary import leb128
from gdb_ext.binary.elf import Elf
from gdb_ext.binary.reading import byte_at, string_end, unpack_at
from gdb_ext.errors import BadDataError
from gdb_ext.text import decode

# A position is one integer, so that rows compare, sort and hash at C speed. Zero is "no line".
Position = int
COLUMN_BITS = 16
FILE_SHIFT = 40
_MAX_COLUMN = (1 << COLUMN_BITS) - 1
_MAX_LINE = (1 << FILE_SHIFT - COLUMN_BITS) - 1
_MAX_FILE = (1 << 23) - 1
# The DW_LNCT, DW_LNS and DW_LNE constants of the standard.
_PATH, _DIRECTORY = 1, 2
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN = range(6)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


def position(file: int, line: int, column: int) -> Position:
    """Pack a file number, a line and a column. A line or file out of range gives "no line"."""
    if not 0 < line <= _MAX_LINE or file > _MAX_FILE:
        return 0
    if column > _MAX_COLUMN:
        column = _MAX_COLUMN
    return file << FILE_SHIFT | line << COLUMN_BITS | column


def split_position(packed: Position) -> tuple[int, int, int]:
    """Return the file number, line and column."""
    return packed >> FILE_SHIFT, packed >> COLUMN_BITS & _MAX_LINE, packed & _MAX_COLUMN


class LineTable(NamedTuple):
    files: list[str]  # By the numbers in `positions`; relative ones are under the unit's directory.
    addresses: list[int]  # In the order of the line program.
    positions: list[Position]  # Zero at the end of a sequence.


def read_file_names(elf: Elf, offset: int) -> list[str]:
    return [name for name in read_line_table(elf, offset, with_rows=False).files if name]


def read_line_table(elf: Elf, offset: int, with_rows: bool = True) -> LineTable:
    """Return the table at an offset in .debug_line. Without rows, it has only the files."""
    data = elf.data(".debug_line")
    length, version = unpack_at("<IH", data, offset)
    if not 2 <= version <= 5:
        raise BadDataError(f"unknown line table version {version}")
    data = data[offset : offset + 4 + length]
    at = 8 if version == 5 else 6
    header_length, step = unpack_at("<IB", data, at)
    program_at = at + 4 + header_length
    at += 7 if version >= 4 else 6
    line_base, line_range, opcode_base = unpack_at("<bBB", data, at)
    if not line_range or not opcode_base:
        raise BadDataError("a line table's header is damaged")
    operand_counts = data[at + 2 : at + 2 + opcode_base]
    at += 2 + opcode_base
    table = LineTable(_files_v5(elf, data, at) if version == 5 else _files(data, at), [], [])
    if not with_rows:
        return table
    special = [
        (adjusted // line_range * step, line_base + adjusted % line_range)
        for adjusted in range(-opcode_base, 256 - opcode_base)
    ]
    _run(data, program_at, special, step, operand_counts, table)
    return table


def _run(
    data: bytes,
    at: int,
    special: list[tuple[int, int]],
    step: int,
    operand_counts: bytes,
    table: LineTable,
) -> None:
    """Run a line program into `table`. `special` has each opcode's advance of address and line."""
    add_address, add_position = table.addresses.append, table.positions.append
    opcode_base, end = len(operand_counts), len(data)
    constant_advance = special[255][0]
    address, file, line, column = 0, 1, 1, 0
    current: Position | None = None  # Packed only when a row needs it.
    while at < end:
        opcode = data[at]
        at += 1
        if opcode >= opcode_base:
            advance, lines = special[opcode]
            address += advance
            if lines or current is None:
                line += lines
                current = position(file, line, column)
            add_address(address)
            add_position(current)
        elif opcode == _CONST_ADD_PC:
            address += constant_advance
        elif opcode == _COPY:
            add_address(address)
            add_position(position(file, line, column))
        elif opcode == _ADVANCE_PC:
            advance, at = leb128.unsigned(data, at)
            address += advance * step
        elif opcode == _SET_COLUMN:
            column, at = leb128.unsigned(data, at)
            current = None
        elif opcode == _ADVANCE_LINE:
            lines, at = leb128.signed(data, at)
            line += lines
            current = None
        elif opcode == _SET_FILE:
            file, at = leb128.unsigned(data, at)
            current = None
        elif opcode == _FIXED_ADVANCE_PC:
            address += int.from_bytes(data[at : at + 2], "little")
            at += 2
        elif opcode == _EXTENDED:
            size, at = leb128.unsigned(data, at)
            extended = byte_at(data, at)
            if extended == _END_SEQUENCE:
                add_address(address)
                add_position(0)
                address, file, line, column = 0, 1, 1, 0
                current = None
            elif extended == _SET_ADDRESS:
                address = int.from_bytes(data[at + 1 : at + min(size, 9)], "little")
            at += size
        else:
            for _ in range(operand_counts[opcode]):
                _, at = leb128.unsigned(data, at)


def _files(data: bytes, at: int) -> list[str]:
    directories, files = [""], [""]
    while byte_at(data, at):
        end = string_end(data, at)
        directories.append(decode(data[at:end]))
        at = end + 1
    at += 1
    while byte_at(data, at):
        end = string_end(data, at)
        name = decode(data[at:end])
        directory, at = leb128.unsigned(data, end + 1)
        for _ in ("time", "size"):
            _, at = leb128.unsigned(data, at)
        files.append(_file_path(directories, directory, name))
    return files


def _files_v5(elf: Elf, data: bytes, at: int) -> list[str]:
    directories, at = _entries_v5(elf, data, at)
    files, _ = _entries_v5(elf, data, at)
    # Directory 0 is the unit's own, which callers supply.
    names = ["", *(_entry_path(entry) for entry in directories[1:])]
    return [_file_path(names, file.get(_DIRECTORY, 0), _entry_path(file)) for file in files]


def _entry_path(entry: dict[int, dwarf.Value]) -> str:
    if _PATH not in entry:
        raise BadDataError("an entry in a line table's header has no path")
    return str(entry[_PATH])


def _file_path(directories: list[str], directory: dwarf.Value, name: str) -> str:
    if not isinstance(directory, int) or not 0 <= directory < len(directories):
        raise BadDataError("a file in a line table's header has an unknown directory")
    return os.path.join(directories[directory], name)


def _entries_v5(elf: Elf, data: bytes, at: int) -> tuple[list[dict[int, dwarf.Value]], int]:
    fields = []
    field_count = byte_at(data, at)
    at += 1
    for _ in range(field_count):
        content, at = leb128.unsigned(data, at)
        form, at = leb128.unsigned(data, at)
        fields.append((content, form, 0))
    count, at = leb128.unsigned(data, at)
    if count > len(data):
        raise BadDataError("a line table's header is damaged")
    shape = dwarf.Abbreviation(0, False, tuple(fields))
    entries = []
    for _ in range(count):
        entry, at = dwarf.read_attributes(elf, data, at, shape)
        entries.append(entry)
    return entries, at

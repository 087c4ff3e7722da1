"""Writes the line program of one unit of the symbol file."""

from __future__ import annotations

import struct
from collections import defaultdict
from functools import lru_cache

from gdb_ext.binary import leb128
from gdb_ext.binary.dwarf_lines import COLUMN_BITS, FILE_SHIFT
from gdb_ext.index.entries import string
from gdb_ext.index.part import IndexPart
from gdb_ext.index.schema import FOR_BREAK

_LINE_BITS = FILE_SHIFT - COLUMN_BITS
_LINE_MASK = (1 << _LINE_BITS) - 1
_SET_ADDRESS = b"\0\x09\2"
_END_SEQUENCE = b"\0\1\1"
_NEGATE_STATEMENT = b"\6"
_LINE_HEADER = struct.pack("<BBbBB", 1, 1, 0, 1, 13) + bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])


def line_program(
    part: IndexPart, start: int, end: int, line_ranges: slice, directory: str
) -> tuple[bytes, list[int]]:
    """Return the program for a range of addresses, and the offsets at which it holds an address.

    Only stops are statements, so `break FILE:LINE` finds only those.
    """
    statements: dict[int, list[int]] = defaultdict(list)
    for stop in part.stops_between(start, end):
        if part.stop_purposes[stop] & FOR_BREAK:
            statements[part.stop_addresses[stop]].append(part.stop_positions[stop] >> COLUMN_BITS)
    addresses, positions = part.line_range_addresses, part.line_range_positions
    changes = dict(zip(addresses[line_ranges], positions[line_ranges], strict=True))
    program, shown = _LineProgram(), 0
    for address in sorted({*changes, *statements}):
        if address in changes:
            shown = changes[address] >> COLUMN_BITS
        for line in statements.get(address, ()):
            if line != shown:
                program.add(address, line, True)
        program.add(address, shown, address in statements)
    program.add(end, 0, False)
    files = [part.files[number] for number in program.files]
    names = [file.name if file.directory == directory else file.path for file in files]
    header = b"".join([_LINE_HEADER, b"\0", *(string(name) + b"\0\0\0" for name in names), b"\0"])
    header = struct.pack("<IHI", 6 + len(header) + len(program.code), 3, len(header)) + header
    return header + program.code, [len(header) + at for at in program.sequences]


class _LineProgram:
    def __init__(self) -> None:
        self.code = bytearray()
        self.files: dict[int, int] = {}
        self.sequences: list[int] = []  # Where the address of each one's start is in `code`.
        self._address: int | None = None
        self._file = self._line = 0
        self._statement = True

    def add(self, address: int, file_and_line: int, statement: bool) -> None:
        """Add a row; line zero ends the sequence, as gdb ignores a row that says so."""
        if self._address is None:
            if not file_and_line:
                return
            self.code += _SET_ADDRESS
            self.sequences.append(len(self.code))
            self.code += address.to_bytes(8, "little")
            self._address, self._file, self._line, self._statement = address, -1, 1, True
        if not file_and_line:
            self.code += _advance(address - self._address) + _END_SEQUENCE
            self._address = None
            return
        file, line = file_and_line >> _LINE_BITS, file_and_line & _LINE_MASK
        if file != self._file:
            number = self.files.setdefault(file, len(self.files) + 1)
            self.code += b"\4" + leb128.encode_unsigned(number)
        self.code += _row(address - self._address, line - self._line, statement != self._statement)
        self._address, self._file, self._line, self._statement = address, file, line, statement


def _advance(size: int) -> bytes:
    return b"\2" + leb128.encode_unsigned(size) if size else b""


@lru_cache(maxsize=8192)
def _row(size: int, lines: int, negates_statement: bool) -> bytes:
    advance = _advance(size) + (b"\3" + leb128.encode_signed(lines) if lines else b"")
    if negates_statement:
        advance += _NEGATE_STATEMENT
    return advance + b"\1"  # DW_LNS_copy.

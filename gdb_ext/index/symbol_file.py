"""Writes an index as an ELF debug file, which is how gdb comes to use source names everywhere.

gdb finds a name only among a unit's outermost functions, but names a frame after the innermost.
So every routine is nested inside one marker function, where `break` cannot see it, and each place
that `break NAME` should stop at is an outermost function one byte long.
"""

from __future__ import annotations

import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, groupby

from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary import leb128
from gdb_ext.binary.dwarf_lines import COLUMN_BITS, FILE_SHIFT
from gdb_ext.binary.elf import SHF_ALLOC, SHT_NOBITS, Elf
from gdb_ext.binary.elf_writer import NewSection, write_elf
from gdb_ext.index.parallel import map_forked
from gdb_ext.index.reader import Index
from gdb_ext.index.schema import C_REAL_SIZES, FOR_BREAK, Variable, marker_name
from gdb_ext.text import encode, printable

_LINE_BITS = FILE_SHIFT - COLUMN_BITS
_LINE_MASK = (1 << _LINE_BITS) - 1
_END_SEQUENCE = b"\0\1\1"
_NEGATE_STATEMENT = b"\6"
_LINE_HEADER = struct.pack("<BBbBB", 1, 1, 0, 1, 13) + bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
_RANGE = struct.Struct("<QQ")

_UNIT, _BARE_UNIT, _MARKER, _FUNCTION, _SCOPE, _ARGUMENT, _LOCAL, _WORD, _TYPE = range(1, 10)
_WORTH_SHARING = 10_000  # Routines.
_UNIT_HEADER_SIZE = 11
_OP_REGISTER, _OP_BASE_REGISTER, _SIGNED = 0x50, 0x70, 5
_REAL = 4
_NAMED_RANGE = (
    (dwarf.AT_NAME, dwarf.FORM_STRING),
    (dwarf.AT_LOW_PC, dwarf.FORM_ADDR),
    (dwarf.AT_HIGH_PC, dwarf.FORM_ADDR),
)
_UNIT_ATTRIBUTES = (*_NAMED_RANGE, (dwarf.AT_LANGUAGE, dwarf.FORM_DATA2))
_LINE_ATTRIBUTES = (
    (dwarf.AT_STMT_LIST, dwarf.FORM_SEC_OFFSET),
    (dwarf.AT_COMP_DIR, dwarf.FORM_STRING),
)
_EXTERNAL = (dwarf.AT_EXTERNAL, dwarf.FORM_FLAG_PRESENT)
_TYPED = ((dwarf.AT_NAME, dwarf.FORM_STRING), (dwarf.AT_TYPE, dwarf.FORM_REF4))
_VARIABLE_ATTRIBUTES = (*_TYPED, (dwarf.AT_LOCATION, dwarf.FORM_EXPRLOC))
_WORD_ATTRIBUTES = ((dwarf.AT_BYTE_SIZE, dwarf.FORM_DATA1), (dwarf.AT_ENCODING, dwarf.FORM_DATA1))
_ABBREVIATIONS = {
    _UNIT: (dwarf.TAG_COMPILE_UNIT, True, (*_UNIT_ATTRIBUTES, *_LINE_ATTRIBUTES)),
    _BARE_UNIT: (dwarf.TAG_COMPILE_UNIT, True, _UNIT_ATTRIBUTES),
    _MARKER: (
        dwarf.TAG_SUBPROGRAM,
        True,
        (*_NAMED_RANGE, (dwarf.AT_SIBLING, dwarf.FORM_REF4), _EXTERNAL),
    ),
    _FUNCTION: (dwarf.TAG_SUBPROGRAM, False, _NAMED_RANGE),
    _SCOPE: (dwarf.TAG_SUBPROGRAM, True, _NAMED_RANGE),
    _ARGUMENT: (dwarf.TAG_FORMAL_PARAMETER, False, _VARIABLE_ATTRIBUTES),
    _LOCAL: (dwarf.TAG_VARIABLE, False, _VARIABLE_ATTRIBUTES),
    _WORD: (dwarf.TAG_BASE_TYPE, False, _WORD_ATTRIBUTES),
    _TYPE: (dwarf.TAG_TYPEDEF, False, _TYPED),
}


def write_symbol_file(
    elf: Elf, index: Index, language: int, value_type: str, with_unwind_rows: bool = False
) -> bytes:
    writer = _Writer(index, language, value_type)
    firsts = index.unit_starts
    bounds = [*firsts, len(index.starts)]

    def write(number: int) -> tuple[bytes, bytes, int]:
        return writer.unit(bounds[number], bounds[number + 1])

    if len(index.starts) > _WORTH_SHARING:
        units = map_forked(write, len(firsts), lambda: None, lambda fraction: None)
    else:
        units = list(map(write, range(len(firsts))))
    info, lines = bytearray(), bytearray()
    for entries, program, reference_at in units:
        info += entries
        if program:
            struct.pack_into("<I", info, len(info) - len(entries) + reference_at, len(lines))
            lines += program
    abbreviations = b"".join(
        bytes([code, tag, children, *(byte for pair in attributes for byte in pair), 0, 0])
        for code, (tag, children, attributes) in _ABBREVIATIONS.items()
    )
    sections = {
        ".debug_info": info,
        ".debug_abbrev": bytearray(abbreviations + b"\0"),
        ".debug_line": lines,
    }
    if with_unwind_rows and elf.has(".eh_frame"):
        sections[".debug_frame"] = cfi.as_debug_frame(elf.data(".eh_frame"))
    return _debug_elf(elf, sections)


class _Writer:
    def __init__(self, index: Index, language: int, value_type: str) -> None:
        self._index = index
        self._language = language
        self._renamed: list[int] = []  # In this unit, where a target would name the frame.
        self._name = cache(lambda number: _string(index.string(number)))
        self._spot_addresses: list[int] = []  # Of this unit; a list is faster to search.
        self._spot_names: list[int] = []
        self._variable_lists = index.variable_lists()
        self._type_names = sorted({value_type, *index.facts["type_names"]})

    def unit(self, first: int, after: int) -> tuple[bytes, bytes, int]:
        """Return a unit's entries, its line program, and where the entries refer to that."""
        index, group = self._index, self._index.groups[first]
        start, end, entry = index.starts[first], index.ends[after - 1], index.entries[first]
        spots = slice(index.spot_at(start), bisect_left(index.spot_addresses, end))
        self._spot_addresses = list(index.spot_addresses[spots])
        self._spot_names = list(index.spot_names[spots])
        file = index.files[max(group, 0)]
        unit = bytearray(_UNIT_HEADER_SIZE) + bytes([_BARE_UNIT if group < 0 else _UNIT])
        unit += _string(file.name) + _RANGE.pack(start, end) + struct.pack("<H", self._language)
        reference_at, program = len(unit), b""
        if group >= 0:
            unit += bytes(4) + _string(file.directory)
            program = self._line_program(start, end, spots, file.directory)
        types = self._add_types(unit)
        # Of functions that start together, gdb names a frame after the one that it read last.
        marker = bytes([_MARKER]) + _string(marker_name(first)) + _RANGE.pack(entry, entry + 1)
        _add_marker(unit, marker, self._pieces(first, after), self._repeated_stops(start, end))
        self._renamed.clear()
        unit += b"".join(self._targets(start, end))
        _add_marker(
            unit,
            marker,
            *map(self._own_name, (entry, *self._renamed)),
            self._scopes(start, end, types),
        )
        unit.append(0)
        struct.pack_into("<IHIB", unit, 0, len(unit) - 4, 4, 0, 8)
        return bytes(unit), program, reference_at

    def _add_types(self, unit: bytearray) -> dict[str, bytes]:
        """Add the variables' types, each a name for one word or a C real.

        Return a reference to each.
        """
        references = {}
        for name in self._type_names:
            word = struct.pack("<I", len(unit))
            encoding = _REAL if name in C_REAL_SIZES else _SIGNED
            unit += bytes([_WORD, C_REAL_SIZES.get(name, 8), encoding])
            references[name] = struct.pack("<I", len(unit))
            unit += bytes([_TYPE]) + _string(name) + word
        return references

    def _scopes(self, start: int, end: int, types: dict[str, bytes]) -> Iterator[bytes]:
        index = self._index
        starts, ends, lists = index.scope_starts, index.scope_ends, index.scope_variables
        encoded: dict[int, bytes] = {}
        inside = slice(bisect_left(starts, start), bisect_left(starts, end))
        for low, high, number in zip(starts[inside], ends[inside], lists[inside], strict=True):
            if number not in encoded:
                encoded[number] = b"".join(
                    _variable(each, types) for each in self._variable_lists[number]
                )
            name = self._name(self._name_at(low))
            yield b"%c%s%s%s\0" % (_SCOPE, name, _RANGE.pack(low, high), encoded[number])

    def _name_at(self, address: int) -> int:
        return self._spot_names[bisect_right(self._spot_addresses, address) - 1]

    def _own_name(self, address: int) -> Iterator[bytes]:
        """Yield a function one byte long, with the name of the code at an address."""
        yield self._function(self._name_at(address), address, address + 1)

    def _function(self, name: int, start: int, end: int) -> bytes:
        return b"%c%s%s" % (_FUNCTION, self._name(name), _RANGE.pack(start, end))

    def _pieces(self, first: int, after: int) -> Iterator[bytes]:
        """Yield a function for each run of spots that share a name within a routine."""
        addresses, names = self._spot_addresses, self._spot_names
        spot, count = 0, len(addresses)
        for end in self._index.ends[first:after]:
            start, name = addresses[spot], names[spot]
            spot += 1
            while spot < count and addresses[spot] < end:
                if names[spot] != name:
                    yield self._function(name, start, addresses[spot])
                    start, name = addresses[spot], names[spot]
                spot += 1
            yield self._function(name, start, end)

    def _repeated_stops(self, start: int, end: int) -> Iterator[bytes]:
        """Yield a function for each later stop of a line.

        gdb breaks on a line once per function.
        """
        index = self._index
        seen = set()
        for stop in index.stops_between(start, end):
            line, address = index.stop_positions[stop] >> COLUMN_BITS, index.stop_addresses[stop]
            if index.stop_purposes[stop] & FOR_BREAK:
                if line in seen:
                    yield from self._own_name(address)
                seen.add(line)

    def _targets(self, start: int, end: int) -> Iterator[bytes]:
        index = self._index
        addresses, names = index.target_addresses, index.target_names
        numbers = range(bisect_left(addresses, start), bisect_left(addresses, end))
        for address, together in groupby(numbers, key=addresses.__getitem__):
            shown = self._name_at(address)
            aliases = [names[number] for number in together]
            for name in aliases:
                if name != shown:
                    yield self._function(name, address, address + 1)
            if shown in aliases:
                yield self._function(shown, address, address + 1)
            else:
                self._renamed.append(address)

    def _line_program(self, start: int, end: int, spots: slice, directory: str) -> bytes:
        """Return the line program.

        Only stops are statements, so `break FILE:LINE` finds only those.
        """
        index = self._index
        statements: dict[int, list[int]] = defaultdict(list)
        for stop in index.stops_between(start, end):
            if index.stop_purposes[stop] & FOR_BREAK:
                line = index.stop_positions[stop] >> COLUMN_BITS
                statements[index.stop_addresses[stop]].append(line)
        changes = dict(zip(self._spot_addresses, index.spot_positions[spots], strict=True))
        program, shown = _LineProgram(), 0
        for address in sorted({*changes, *statements}):
            if address in changes:
                shown = changes[address] >> COLUMN_BITS
            for line in statements.get(address, ()):
                if line != shown:
                    program.add(address, line, True)
            program.add(address, shown, address in statements)
        program.add(end, 0, False)
        files = [self._index.files[number] for number in program.files]
        names = [file.name if file.directory == directory else file.path for file in files]
        header = b"".join(
            [_LINE_HEADER, b"\0", *(_string(name) + b"\0\0\0" for name in names), b"\0"]
        )
        size = 6 + len(header) + len(program.code)
        return struct.pack("<IHI", size, 3, len(header)) + header + program.code


class _LineProgram:
    def __init__(self) -> None:
        self.code = bytearray()
        self.files: dict[int, int] = {}
        self._address: int | None = None
        self._file = self._line = 0
        self._statement = True

    def add(self, address: int, file_and_line: int, statement: bool) -> None:
        """Add a row; line zero ends the sequence, as gdb ignores a row that says so."""
        if self._address is None:
            if not file_and_line:
                return
            self.code += b"\0\x09\2" + address.to_bytes(8, "little")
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
    return advance + _NEGATE_STATEMENT * negates_statement + b"\1"


def _add_marker(unit: bytearray, marker: bytes, *contents: Iterable[bytes]) -> None:
    body = b"".join([*chain(*contents), b"\0"])
    unit += marker + struct.pack("<I", len(unit) + len(marker) + 4 + len(body)) + body


def _variable(variable: Variable, types: dict[str, bytes]) -> bytes:
    if variable.offset is None:
        location = bytes([_OP_REGISTER + variable.register])
    else:
        location = bytes([_OP_BASE_REGISTER + variable.register]) + leb128.encode_signed(
            variable.offset
        )
    head = bytes([_ARGUMENT if variable.is_argument else _LOCAL]) + _string(variable.name)
    return head + types[variable.type_name] + bytes([len(location)]) + location


def _string(text: str) -> bytes:
    return encode(printable(text)) + b"\0"


def _debug_elf(original: Elf, contents: dict[str, bytearray]) -> bytes:
    """Return an ELF file that mirrors the original's sections, which gdb needs to relocate it."""
    sections = [
        # Keep only the flags that refer to no other section.
        NewSection(
            each.name, b"", SHT_NOBITS, each.flags & 0x407, each.address, each.size, each.alignment
        )
        for each in original.all_sections
        if each.flags & SHF_ALLOC
    ]
    for name, data in contents.items():
        # Unwind rows give addresses relative to their own.
        address = original.sections[".eh_frame"].address if name == ".debug_frame" else 0
        sections.append(NewSection(name, data, address=address))
    return write_elf(original.type, original.machine, sections)

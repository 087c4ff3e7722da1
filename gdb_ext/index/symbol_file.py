"""Writes an index as an ELF debug file, which is how gdb comes to use source names everywhere.

gdb finds a name only among a unit's outermost functions, but names a frame after the innermost.
So every routine is nested inside one marker function, where `break` cannot see it, and each place
that `break NAME` should stop at is an outermost function one byte long.
"""

from __future__ import annotations

import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import groupby

from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary import leb128
from gdb_ext.binary.dwarf_lines import COLUMN_BITS, FILE_SHIFT
from gdb_ext.binary.elf import SHF_ALLOC, SHT_NOBITS, Elf
from gdb_ext.binary.elf_writer import NewSection, write_elf
from gdb_ext.index.entries import OFFSET, RANGE, EntryKind, abbreviations, string
from gdb_ext.index.named_variables import Lists, NamedVariables, Stamping
from gdb_ext.index.reader import Index
from gdb_ext.index.schema import C_REAL_SIZES, FOR_BREAK, POINTER_BITS, IndexedVariable, marker_name
from gdb_ext.parallel import map_forked

_LINE_BITS = FILE_SHIFT - COLUMN_BITS
_LINE_MASK = (1 << _LINE_BITS) - 1
_END_SEQUENCE = b"\0\1\1"
_NEGATE_STATEMENT = b"\6"
_LINE_HEADER = struct.pack("<BBbBB", 1, 1, 0, 1, 13) + bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
_NO_SOURCE = "<no source>.h"  # gdb never takes a header for the default source file.
_WORTH_SHARING = 10_000  # Routines.
_UNIT_HEADER_SIZE = 11
_KEPT_FLAGS = 0x407  # SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR and SHF_TLS refer to no other section.
_LIST_SECTIONS = (".debug_line", ".debug_loc", ".debug_ranges")

# Adds the source variables of a range of routines.
VariableNamer = Callable[[range, NamedVariables], None]


def write_symbol_file(
    elf: Elf,
    index: Index,
    language: int,
    value_type: str,
    name_variables: VariableNamer | None = None,
    stamping: Stamping | None = None,
    with_unwind_rows: bool = False,
    orders_by_start: bool = False,
    progress: Callable[[float], None] = lambda fraction: None,
) -> bytes:
    """Return the ELF file. `orders_by_start` is for gdb 18 and later; see `_add_functions`."""
    writer = _Writer(index, language, value_type, name_variables, stamping, orders_by_start)
    firsts = index.unit_starts
    bounds = [*firsts, len(index.starts)]

    def write(number: int) -> tuple[bytes, list[tuple[bytes, list[int]]]]:
        return writer.unit(bounds[number], bounds[number + 1])

    if len(index.starts) > _WORTH_SHARING:
        units = map_forked(write, len(firsts), lambda: None, progress)
    else:
        units = list(map(write, range(len(firsts))))
    sections = {name: bytearray() for name in (".debug_info", *_LIST_SECTIONS)}
    if (last := _default_unit(index)) is not None:
        units.append(units.pop(last))
    for entries, parts in units:
        unit = bytearray(entries)
        for name, (data, references) in zip(_LIST_SECTIONS, parts, strict=True):
            for at in references:
                OFFSET.pack_into(unit, at, OFFSET.unpack_from(unit, at)[0] + len(sections[name]))
            sections[name] += data
        sections[".debug_info"] += unit
    sections[".debug_abbrev"] = bytearray(abbreviations())
    if with_unwind_rows and elf.has(".eh_frame"):
        sections[".debug_frame"] = cfi.as_debug_frame(elf.data(".eh_frame"))
    return _debug_elf(elf, sections)


def _default_unit(index: Index) -> int | None:
    """Return the unit for `list` and `break LINE` to mean at first. gdb takes a file's last one."""
    mains = (address for address, name in index.targets() if name.endswith(".main"))
    routines = (index.routine_at(address) for address in mains)
    routine = next((n for n in routines if n is not None and index.groups[n] >= 0), None)
    return None if routine is None else bisect_right(index.unit_starts, routine) - 1


class _Writer:
    def __init__(
        self,
        index: Index,
        language: int,
        value_type: str,
        name_variables: VariableNamer | None,
        stamping: Stamping | None,
        orders_by_start: bool,
    ) -> None:
        self._stamping = stamping
        self._orders_by_start = orders_by_start
        self._name_variables = name_variables
        self._index = index
        self._language = language
        self._renamed: list[int] = []  # Targets of this unit that would misname their frame.
        self._name = cache(lambda number: string(index.string(number)))
        self._line_range_addresses: list[int] = []  # Of this unit; a list is faster to search.
        self._line_range_names: list[int] = []
        self._variable_lists = index.variable_lists()
        self._type_names = sorted({value_type, *index.facts["type_names"]})

    def unit(self, first: int, after: int) -> tuple[bytes, list[tuple[bytes, list[int]]]]:
        """Return a unit's entries, its part of each other section, and its references to those."""
        index, group = self._index, self._index.groups[first]
        start, end = index.starts[first], index.ends[after - 1]
        line_ranges = slice(
            index.line_range_at(start), bisect_left(index.line_range_addresses, end)
        )
        self._line_range_addresses = list(index.line_range_addresses[line_ranges])
        self._line_range_names = list(index.line_range_names[line_ranges])
        file = index.files[max(group, 0)]
        unit = bytearray(_UNIT_HEADER_SIZE)
        unit.append(EntryKind.BARE_UNIT if group < 0 else EntryKind.UNIT)
        unit += (
            string(file.name or _NO_SOURCE)
            + RANGE.pack(start, end)
            + struct.pack("<H", self._language)
        )
        lines = Lists(bytearray(), [])
        if group >= 0:
            lines.references.append(len(unit))
            unit += bytes(OFFSET.size) + string(file.directory)
            lines.data.extend(self._line_program(start, end, line_ranges, file.directory))
        named, scopes = self._add_types(unit, range(first, after))
        self._add_functions(unit, range(first, after), named, scopes)
        unit.append(0)
        struct.pack_into("<IHIB", unit, 0, len(unit) - 4, 4, 0, 8)
        parts = (lines, named.locations, named.ranges)
        return bytes(unit), [(bytes(data), references) for data, references in parts]

    def _add_functions(
        self, unit: bytearray, routines: range, named: NamedVariables, scopes: list[bytes]
    ) -> None:
        index, first = self._index, routines.start
        start, end, entry = index.starts[first], index.ends[routines[-1]], index.entries[first]
        self._renamed.clear()
        targets = list(self._targets(start, end))
        pieces = [*self._pieces(routines), *map(self._own_name, sorted(named.break_stops))]
        scopes = [*map(self._own_name, (entry, *self._renamed)), *scopes]

        # gdb gives an address to the function that starts last, and on a tie to the one that it
        # read last. That would hide a function with variables behind the pieces within it. Before
        # gdb 18, one scattered block makes it take the first function that covers the address.
        if not self._orders_by_start and named.scatter():
            with _marker(unit, marker_name(first), entry):
                named.write_functions(unit)
                unit += b"".join(reversed(scopes))
            unit += b"".join(reversed(targets))
            with _marker(unit, marker_name(first), entry):
                unit += b"".join(reversed(pieces))
        else:
            with _marker(unit, marker_name(first), entry):
                unit += b"".join(pieces)
            unit += b"".join(targets)
            with _marker(unit, marker_name(first), entry):
                unit += b"".join(scopes)
                named.write_functions(unit)

    def _add_types(self, unit: bytearray, routines: range) -> tuple[NamedVariables, list[bytes]]:
        """Add the variables' types. Return the source variables, and the index's scopes.

        The type of a variable from the index, such as `arg1`, is one word or a C real.
        """
        start, end = self._index.starts[routines.start], self._index.ends[routines[-1]]
        words = {}
        for name in self._type_names:
            word = OFFSET.pack(len(unit))
            encoding = dwarf.ATE_FLOAT if name in C_REAL_SIZES else dwarf.ATE_SIGNED
            if self._stamping and name in self._stamping.pointer_types:
                unit += bytes([EntryKind.NARROW_NUMBER, 8, dwarf.ATE_UNSIGNED, POINTER_BITS])
            else:
                unit += bytes([EntryKind.NUMBER, C_REAL_SIZES.get(name, 8), encoding])
            words[name] = len(unit)
            unit += bytes([EntryKind.TYPEDEF]) + string(name) + word
        # The language's types would clash with C's, so they are local to a function. Its one byte
        # is the last of an instruction, where nothing is looked up.
        bare_size = len(unit)
        with _marker(unit, marker_name(routines.start), end - 1):
            stops = self._break_stops(start, end)
            named = NamedVariables(
                start, len(unit), words, stops, self._stamping, self._orders_by_start
            )
            if self._name_variables and self._index.groups[routines.start] >= 0:
                self._name_variables(routines, named)
            scopes = list(self._scopes(start, end, named))  # This can add to `named.types`.
            unit += named.types
        if not named.types:
            del unit[bare_size:]
        named.write_unlisted(unit)
        return named, scopes

    def _scopes(self, start: int, end: int, named: NamedVariables) -> Iterator[bytes]:
        """Yield a function for each of the index's scopes that has no source variables."""
        index = self._index
        starts, ends, lists = index.scope_starts, index.scope_ends, index.scope_variables
        encoded: dict[int, bytes] = {}
        inside = slice(bisect_left(starts, start), bisect_left(starts, end))
        for low, high, number in zip(starts[inside], ends[inside], lists[inside], strict=True):
            if low in named.starts:
                continue
            if number not in encoded:
                encoded[number] = b"".join(
                    _variable(variable, named) for variable in self._variable_lists[number]
                )
            name = self._name(self._name_at(low))
            yield b"%c%s%s%s\0" % (EntryKind.SCOPE, name, RANGE.pack(low, high), encoded[number])

    def _name_at(self, address: int) -> int:
        return self._line_range_names[bisect_right(self._line_range_addresses, address) - 1]

    def _own_name(self, address: int) -> bytes:
        """Return a function one byte long, with the name of the code at an address."""
        return self._function(self._name_at(address), address, address + 1)

    def _function(self, name: int, start: int, end: int) -> bytes:
        return b"%c%s%s" % (EntryKind.FUNCTION, self._name(name), RANGE.pack(start, end))

    def _target(self, name: int, address: int) -> bytes:
        bounds = RANGE.pack(address, address + 1)
        return b"%c%s%s%c" % (EntryKind.TARGET, self._name(name), bounds, dwarf.CC_NO_CALL)

    def _pieces(self, routines: range) -> Iterator[bytes]:
        """Yield a function for each run of line ranges that share a name within a routine."""
        addresses, names = self._line_range_addresses, self._line_range_names
        line_range, count = 0, len(addresses)
        for end in self._index.ends[routines.start : routines.stop]:
            start, name = addresses[line_range], names[line_range]
            line_range += 1
            while line_range < count and addresses[line_range] < end:
                if names[line_range] != name:
                    yield self._function(name, start, addresses[line_range])
                    start, name = addresses[line_range], names[line_range]
                line_range += 1
            yield self._function(name, start, end)

    def _break_stops(self, start: int, end: int) -> set[int]:
        """Return the addresses at which `break FILE:LINE` must stop.

        Each needs a block: gdb breaks on a line once in a block, and may prefer the compiler's row.
        """
        index = self._index
        stops = index.stops_between(start, end)
        return {
            index.stop_addresses[stop] for stop in stops if index.stop_purposes[stop] & FOR_BREAK
        }

    def _targets(self, start: int, end: int) -> Iterator[bytes]:
        """Yield a function for each target. At one address, the name to be shown comes last."""
        index = self._index
        addresses, names = index.target_addresses, index.target_names
        numbers = range(bisect_left(addresses, start), bisect_left(addresses, end))
        for address, together in groupby(numbers, key=addresses.__getitem__):
            shown = self._name_at(address)
            aliases = [names[number] for number in together]
            for name in aliases:
                if name != shown:
                    yield self._target(name, address)
            if shown in aliases:
                yield self._target(shown, address)
            else:
                self._renamed.append(address)

    def _line_program(self, start: int, end: int, line_ranges: slice, directory: str) -> bytes:
        """Return the line program.

        Only stops are statements, so `break FILE:LINE` finds only those.
        """
        index = self._index
        statements: dict[int, list[int]] = defaultdict(list)
        for stop in index.stops_between(start, end):
            if index.stop_purposes[stop] & FOR_BREAK:
                line = index.stop_positions[stop] >> COLUMN_BITS
                statements[index.stop_addresses[stop]].append(line)
        changes = dict(
            zip(self._line_range_addresses, index.line_range_positions[line_ranges], strict=True)
        )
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
            [_LINE_HEADER, b"\0", *(string(name) + b"\0\0\0" for name in names), b"\0"]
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
    if negates_statement:
        advance += _NEGATE_STATEMENT
    return advance + b"\1"  # DW_LNS_copy.


@contextmanager
def _marker(unit: bytearray, name: str, address: int) -> Iterator[None]:
    """Make what is added meanwhile the children of a function, which gdb skips when it starts."""
    unit += bytes([EntryKind.MARKER]) + string(name) + RANGE.pack(address, address + 1)
    sibling_at = len(unit)
    unit += bytes(OFFSET.size)
    yield
    unit.append(0)
    OFFSET.pack_into(unit, sibling_at, len(unit))


def _variable(variable: IndexedVariable, named: NamedVariables) -> bytes:
    location, types = named.location_of(variable), named.word_types
    kind = EntryKind.ARGUMENT if variable.is_argument else EntryKind.LOCAL
    head = bytes([kind]) + string(variable.name)
    return head + OFFSET.pack(types[variable.type_name]) + bytes([len(location)]) + location


def _debug_elf(original: Elf, contents: dict[str, bytearray]) -> bytes:
    """Return an ELF file that mirrors the original's sections, which gdb needs to relocate it."""
    sections = []
    for old in original.all_sections:
        if old.flags & SHF_ALLOC:
            flags = old.flags & _KEPT_FLAGS
            sections.append(
                NewSection(old.name, b"", SHT_NOBITS, flags, old.address, old.size, old.alignment)
            )
    for name, data in contents.items():
        # Unwind rows give addresses relative to their own.
        address = original.sections[".eh_frame"].address if name == ".debug_frame" else 0
        sections.append(NewSection(name, data, address=address))
    return write_elf(original.type, original.machine, sections)

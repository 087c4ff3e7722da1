"""Reads the procedures, blocks and source notes of a unit that GHC wrote.

GHC's entries have a handful of fixed shapes, so a regular expression made from the unit's
abbreviations can pass over a procedure's children without Python visiting each one.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import LineTable
from gdb_ext.binary.elf import Elf
from gdb_ext.binary.reading import byte_at
from gdb_ext.errors import BadDataError
from gdb_ext.text import decode

LANGUAGE_HASKELL = 0x18
_TAG_SOURCE_NOTE = 0x5B00
_AT_LINKAGE_NAME, _AT_OLD_LINKAGE_NAME = 0x6E, 0x2007
_AT_NOTE_FILE, _AT_NOTE_START_LINE, _AT_PARENT = 0x2B00, 0x2B01, 0x2B20
_NOTE_SPAN = struct.Struct("<IHIH")
_GROUPS = {
    dwarf.AT_NAME: b"name",
    _AT_LINKAGE_NAME: b"symbol",
    _AT_OLD_LINKAGE_NAME: b"symbol",
    dwarf.AT_LOW_PC: b"low",
    dwarf.AT_HIGH_PC: b"high",
    _AT_NOTE_FILE: b"file",
    _AT_PARENT: b"parent",
}
_EXPORTED = re.compile(rb"\0([A-Za-z0-9]+_[A-Za-z0-9]+_\w*info)\0")
# From 9.12 on, a procedure is described by the name and the range of its first block.
_BLOCK_LABEL = "_blk_"
_BLOCK_START = re.compile(rb"\0_blk_\w+\0.(.{8})", re.DOTALL)
_SMALLEST_INFO_TABLE = 16


class SourceNote(NamedTuple):
    file: str
    line: int
    column: int
    end_line: int
    end_column: int


class Procedure:
    __slots__ = (
        "children_at",
        "end",
        "end_at",
        "entry",
        "is_anonymous",
        "label",
        "offset",
        "parent_at",
        "symbol",
    )

    def __init__(self, match: re.Match[bytes]) -> None:
        name, symbol, low, high = match.group("name", "symbol", "low", "high")
        self.label = decode(name)  # The enclosing binding, or junk if it has no source position.
        self.symbol = decode(symbol)
        self.entry = int.from_bytes(low, "little")
        self.end = int.from_bytes(high, "little")
        self.offset, self.end_at = match.span()
        self.children_at = match.start("children")
        self.parent_at = match.start("parent") if match["parent"] else 0  # Of the attribute.
        # An expression has a symbol that starts with `s`, unlike a top-level binding.
        self.is_anonymous = symbol.startswith(b"s") and symbol.count(b"_") == 1

    @property
    def is_named_by_block(self) -> bool:
        return self.symbol.startswith(_BLOCK_LABEL)


class RawBlock(NamedTuple):
    offset: int
    parent_at: int
    low: int  # Zero if the block was merged into another.
    high: int
    notes: list[SourceNote]


class Shapes:
    """Patterns for the entries of one abbreviation table."""

    def __init__(self, table: tuple[tuple[int, dwarf.Abbreviation], ...]) -> None:
        self._procedures: dict[int, re.Pattern[bytes]] = {}
        self._children: dict[int, re.Pattern[bytes]] = {}
        self._note_code = 0
        children = [b"\0"]
        for code, abbreviation in table:
            if abbreviation.tag in (dwarf.TAG_LEXICAL_BLOCK, _TAG_SOURCE_NOTE):
                children.append(_pattern(code, abbreviation, capture=False))
                source = _pattern(code, abbreviation, capture=True)
                self._children[code] = re.compile(source, re.DOTALL)
                if abbreviation.tag == _TAG_SOURCE_NOTE:
                    self._note_code = code & 0xFF
                    if "span" not in self._children[code].groupindex:
                        raise BadDataError("a source note has no span")
        self._note_start = re.compile(
            rb"\x%02x([^\0-\x1f]{3,})\0(...)\0" % self._note_code, re.DOTALL
        )
        rest = b"(?P<children>(?:%s)*)" % b"|".join(children)
        for code, abbreviation in table:
            if abbreviation.tag == dwarf.TAG_SUBPROGRAM:
                source = _pattern(code, abbreviation, capture=True) + rest
                self._procedures[code] = re.compile(source, re.DOTALL)

    def procedure(self, data: bytes, offset: int, end: int) -> Procedure:
        """Return the procedure whose entry is at an offset in `.debug_info`."""
        pattern = self._procedures.get(byte_at(data, offset))
        match = pattern.match(data, offset, end) if pattern else None
        if match is None:
            raise BadDataError("an entry of a shape that GHC does not write")
        return Procedure(match)

    def procedures(
        self,
        data: bytes,
        unit: dwarf.CompilationUnit,
        lines: LineTable,
        code_alignment: int,
        references: list[int] | None = None,
    ) -> list[Procedure]:
        """Return the unit's procedures in order of address, with their true ranges.

        The offset of each attribute that refers to another entry is added to `references`.
        """
        procedures, offset = [], unit.children_at
        while offset < unit.end and data[offset]:
            procedure = self.procedure(data, offset, unit.end)
            offset = procedure.end_at
            if procedure.parent_at and references is not None:
                references.append(procedure.parent_at)
            if 0 < procedure.entry <= procedure.end < 1 << 62:  # Else the linker dropped it.
                procedures.append(procedure)
        procedures.sort(key=lambda procedure: procedure.entry)
        # The unit's own range is too short in the same way as its last procedure's.
        limit = _sequence_end(lines, procedures[-1].entry) if procedures else 0
        for procedure in reversed(procedures):
            # Since 9.2 a range starts a byte early. Up to 9.10 it is then whole, but otherwise it
            # ends with the first block.
            is_early = (procedure.entry + 1) % code_alignment == 0
            procedure.entry += is_early
            if limit > procedure.end and (not is_early or procedure.is_named_by_block):
                procedure.end = limit
            limit = procedure.entry - _SMALLEST_INFO_TABLE
        return [procedure for procedure in procedures if procedure.entry < procedure.end]

    def note_lines(self, data: bytes, start: int, end: int) -> set[tuple[str, int]]:
        """Return the file and line of each note in a range.

        The search is quick, and may take a few other bytes for notes.
        """
        starts = set(self._note_start.findall(data, start, end)) if self._note_code else ()
        return {(decode(file), int.from_bytes(line, "little")) for file, line in starts}

    def blocks(self, data: bytes, procedure: Procedure, with_notes: bool = True) -> list[RawBlock]:
        """Return the procedure itself as a block, and then its blocks, each after its parent."""
        blocks = [RawBlock(procedure.offset, 0, procedure.entry, 0, [])]
        open_blocks = blocks[:]
        offset = procedure.children_at
        while open_blocks and offset < procedure.end_at:
            if not data[offset]:
                open_blocks.pop()
                offset += 1
                continue
            match = self._children[data[offset]].match(data, offset)
            assert match is not None  # The procedure's pattern has matched it once already.
            if data[offset] == self._note_code:
                if with_notes:
                    open_blocks[-1].notes.append(_note(match["file"], match["span"]))
            else:
                low = int.from_bytes(match["low"], "little")
                high = int.from_bytes(match["high"], "little")
                blocks.append(RawBlock(offset, open_blocks[-1].offset, low, high, []))
                open_blocks.append(blocks[-1])
            offset = match.end()
        return blocks


def _sequence_end(lines: LineTable, address: int) -> int:
    """Return the end of the sequence of rows at an address, where its section of code ends."""
    start = None
    for at, position in zip(lines.addresses, lines.positions, strict=True):
        if position:
            start = at if start is None else start
        elif start and start <= address < at:
            return at
        else:
            start = None
    return 0


@lru_cache(maxsize=4096)
def _note(file: bytes, span: bytes) -> SourceNote:
    return SourceNote(decode(file), *_NOTE_SPAN.unpack(span))


def exported_symbols(data: bytes, unit: dwarf.CompilationUnit) -> Iterator[str]:
    """Yield the symbols in a unit that carry its module's name, without decoding its entries."""
    return (decode(match[1]) for match in _EXPORTED.finditer(data, unit.children_at, unit.end))


def entries_named_by_block(
    data: bytes, unit: dwarf.CompilationUnit, code_alignment: int
) -> Iterator[int]:
    """Yield the entry address of each procedure that is described by its first block."""
    for match in _BLOCK_START.finditer(data, unit.children_at, unit.end):
        start = int.from_bytes(match[1], "little")
        is_early = (start + 1) % code_alignment == 0
        yield start + is_early


def shapes_at(elf: Elf, abbreviations_at: int) -> Shapes:
    """Return the patterns for the table at an offset in `.debug_abbrev`."""
    table = dwarf.read_abbreviations(elf.data(".debug_abbrev"), abbreviations_at)
    return _shapes(tuple(table.items()))


_shapes = lru_cache(maxsize=16)(Shapes)


def _pattern(code: int, abbreviation: dwarf.Abbreviation, capture: bool) -> bytes:
    groups = [_GROUPS.get(name, name) for name, _, _ in abbreviation.attributes]
    if len(set(groups)) < len(groups):
        raise BadDataError("an entry has one attribute twice")
    parts = [b"\\x%02x" % (code & 0xFF), *_fields(abbreviation, capture)]
    if capture:  # Give every shape every group, so that one reader serves them all.
        parts += [b"(?P<%s>)" % group for group in set(_GROUPS.values()) - set(groups)]
    return b"".join(parts)


def _fields(abbreviation: dwarf.Abbreviation, capture: bool) -> Iterator[bytes]:
    for name, form, _ in abbreviation.attributes:
        if name == _AT_NOTE_START_LINE:
            yield (b"(?P<span>.{%d})" if capture else b".{%d}") % _NOTE_SPAN.size
            return
        if form == dwarf.FORM_STRING:
            field, after = rb"[^\0]*", rb"\0"
        elif form == dwarf.FORM_BLOCK1:
            field, after = rb"\x01.", b""
        elif form in dwarf.FIXED_SIZES:
            field, after = b".{%d}" % dwarf.FIXED_SIZES[form], b""
        else:
            raise BadDataError("an attribute of a form that GHC does not write")
        if capture and name in _GROUPS:
            field = b"(?P<%s>%s)" % (_GROUPS[name], field)
        yield field + after

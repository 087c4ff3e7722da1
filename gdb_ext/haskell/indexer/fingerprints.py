"""Tells whether a module's debug data and code are as they were in an earlier binary.

A link moves both, and rewrites every address in them. index/fingerprint.py sees through that,
given the fields that hold addresses.
"""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.rts.info_tables import extra_fields_end
from gdb_ext.haskell.rts.layout import (
    CONSTRUCTORS,
    INFO_TYPE,
    WORD,
    ClosureType,
)
from gdb_ext.index import fingerprint, reuse
from gdb_ext.index.fingerprint import Fingerprint

_SET_ADDRESS = re.compile(rb"\0\x09\x02(.{8})", re.DOTALL)
_END_OF_ABBREVIATIONS = b"\0\0\0"
_FIELD = 4
_OFFSET, _TYPE_AND_SRT = struct.Struct("<i"), struct.Struct("<Ii")
_CLOSURE_TYPE = re.compile(b"[\x01-%c]" % max(ClosureType))

# Where the code starts within its part, its size, its fingerprint, the offsets of the jumps that
# leave it, and a digest of the symbols that they lead to.
CodePrint = tuple[int, int, Fingerprint, list[int], str]


def outline_of(binary: Binary, unit: dwarf.CompilationUnit, code: range) -> str:
    """Return a digest of a unit's size, abbreviations and lines, given the code of its part."""
    abbreviations = binary.debug.data(".debug_abbrev")
    end = abbreviations.find(_END_OF_ABBREVIATIONS, unit.abbreviations_at)
    lines, at = binary.debug.data(".debug_line"), unit.number(dwarf.AT_STMT_LIST) or 0
    program = lines[at : at + _FIELD + int.from_bytes(lines[at : at + _FIELD], "little")]

    def relative(match: re.Match[bytes]) -> bytes:
        address = int.from_bytes(match[1], "little")
        return b"+%d" % (address - code.start) if code.start <= address <= code.stop else match[0]

    return reuse.digest(
        (unit.children_at - unit.offset, unit.end - unit.offset),
        abbreviations[unit.abbreviations_at : end],
        _SET_ADDRESS.sub(relative, program),
    )


def _entries(binary: Binary, unit: dwarf.CompilationUnit) -> bytes:
    return binary.debug.data(".debug_info")[unit.children_at : unit.end]


def of_entries(
    binary: Binary, unit: dwarf.CompilationUnit, code: range, references: Sequence[int]
) -> Fingerprint:
    """`references` says where in .debug_info the unit's entries refer to one another."""
    # An entry's bounds are two addresses in a row. All but their two low bytes are known.
    tops = range(code.start >> 16, (code.stop >> 16) + 1) if code else ()
    top = b"|".join(re.escape(bits.to_bytes(WORD - 2, "little")) for bits in tops) or b"(?!)"
    data = _entries(binary, unit)
    pairs = re.compile(b"(?:%s)..(?:%s)" % (top, top), re.DOTALL).finditer(data, 2)
    lows = [pair.start() - 2 for pair in pairs]
    bounds = lows + [low + WORD for low in lows]
    return fingerprint.of_groups(data, [bounds, [at - unit.children_at for at in references]])


def entries_match(binary: Binary, unit: dwarf.CompilationUnit, earlier: Fingerprint) -> bool:
    return fingerprint.matches(_entries(binary, unit), earlier)


def of_code(binary: Binary, first_entry: int, end: int, part_start: int) -> CodePrint:
    """Return the fingerprint of the code from a procedure's info table on."""
    start = binary.table_start(first_entry)
    data = binary.code.bytes_between(start, end)
    own, whole = range(start, start + len(data)), binary.image.extent
    groups: dict[tuple[int, bool], list[int]] = defaultdict(list)  # By target, and if relative.
    jumps: dict[int, int] = {}
    for at, target in binary.code.jump_operands(data, start):
        if target not in own and not target % binary.alignment and target in whole:
            groups[target, True].append(at)
            jumps.setdefault(target, at)
    relative = (*binary.code.relative_operands(data, start), *_table_fields(binary, data, start))
    for at, target in relative:
        if target not in own and target in whole:
            groups[target, True].append(at)
    labels = []  # The code's own, which move together.
    for at, target in binary.code.absolute_operands(data):
        if target in own and _follows_table(data, target - start):
            labels.append(at)
        elif target in whole:
            groups[target, False].append(at)
    taken = fingerprint.of_guesses(data, [labels, *groups.values()])
    offsets = list(jumps.values())
    return start - part_start, len(data), taken, offsets, _callees(binary, data, start, offsets)


def code_matches(binary: Binary, part_start: int, earlier: CodePrint) -> bool:
    offset, size, taken, jumps, callees = earlier
    start = part_start + offset
    data = binary.code.bytes_between(start, start + size)
    if len(data) != size or not fingerprint.matches(data, taken):
        return False
    return _callees(binary, data, start, jumps) == callees


def _callees(binary: Binary, data: bytes, start: int, jumps: Sequence[int]) -> str:
    targets = (binary.code.jump_operand_target(data, start, at) for at in jumps)
    return reuse.digest(list(map(binary.symbols.procedure_at, targets)))


def _follows_table(data: bytes, offset: int) -> bool:
    return offset >= 2 * WORD and data[offset + INFO_TYPE + 1 : offset - _FIELD] == b"\0\0\0"


def _table_fields(binary: Binary, data: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Yield each field of an info table that may be an offset from its entry, and the target.

    From rts/storage/InfoTables.h: the SRT, a constructor's name, and a frame's large bitmap.
    """

    first, extra = -start % binary.alignment, extra_fields_end(0, binary.layout.header)
    for match in _CLOSURE_TYPE.finditer(data[first : 1 + INFO_TYPE : binary.alignment]):
        entry = first + match.start() * binary.alignment - INFO_TYPE
        kind, srt = _TYPE_AND_SRT.unpack_from(data, entry + INFO_TYPE)
        if kind in CONSTRUCTORS or kind == ClosureType.RET_BIG:
            at = entry + extra - WORD if kind in CONSTRUCTORS else entry - 2 * WORD
            if at >= 0:
                yield at, start + entry + _OFFSET.unpack_from(data, at)[0]
        if srt and kind < len(ClosureType) and kind not in CONSTRUCTORS:
            yield entry - _FIELD, start + entry + srt

"""Reads the tables of `-finfo-table-map`: the name, type and source span behind each info table.

The tables are found by their shape, so they need no symbol. rts/IPE.h has had five forms:

- A, up to 9.4.2: for each table, its address and six pointers to strings.
- B and C, up to 9.6: a node with a string table and a count, followed by the entries.
- D and E, from 9.8: a node that points to the tables, the entries and the strings.
"""

from __future__ import annotations

import contextlib
import os
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gdb_ext.binary.compression import ZSTD, expand
from gdb_ext.binary.elf import SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, Elf, string_at
from gdb_ext.binary.linked_data import LinkedData
from gdb_ext.binary.reading import unpack_at, whole_rows
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.layout import FRAMES, INFO_TYPE, WORD, ClosureType
from gdb_ext.haskell.versions import Series

_POINTER, _COUNT = rb"(?!\0{4})....\0{4}", rb"(?!\0{3})...\0{5}"
_NODE_A = re.compile(_POINTER * 7, re.DOTALL)
_NODE_B_OR_C = re.compile(rb"\0{8}" + _POINTER + _COUNT + _POINTER, re.DOTALL)
_NODE_D_OR_E = re.compile(rb"\0{8}[\0\1]\0{7}" + _COUNT + _POINTER * 5, re.DOTALL)
# Trying those at each word of a large file would take seconds. So each word first gets one byte,
# with a bit for each thing that it may be, going by its 64 KiB page.
_TINY, _SMALL, _CODE, _CONSTANT, _LOADED = 1, 2, 4, 8, 16
_PAGE_BITS = 16
_WORDS_A = (_CODE, *[_CONSTANT] * 6)
_WORDS_B_OR_C = (_TINY, _LOADED, _SMALL, _CODE)
_WORDS_D_OR_E = (_TINY, _TINY, _SMALL, _LOADED, _LOADED)
# One entry in each form.
_FORM_B, _FORM_C, _FORM_D, _FORM_E = map(struct.Struct, ("<Q6I", "<Q7I4x", "<7I4x", "<6I"))
_SPAN = re.compile(r"(\d+):(\d+)(?:-(\d+))?|\((\d+),(\d+)\)-\((\d+),(\d+)\)")
_MAX_DIGITS = 7  # Of a line or column number.
_RETURN_POINT = str(int(ClosureType.STACK))  # The type that the map gives to every frame.


class Provenance(NamedTuple):
    """What is known of one info table. Any part may be empty."""

    name: str  # Of the table, such as sat_s4kL_info.
    type: str
    label: str  # The binding that the table's code is in.
    module: str
    file: str
    extent: str  # As GHC writes it: 3:5-9, or (3,5)-(4,2).
    unit: str = ""

    @property
    def is_runtimes(self) -> bool:
        """GHC 9.2's runtime has entries for its own Cmm, whether or not the program has a map."""
        return self.module.startswith("Cmm$")

    @property
    def span(self) -> str:
        return f"{self.file}:{self.extent}" if self.file and self.extent else ""

    @property
    def bounds(self) -> tuple[int, int, int, int] | None:
        """The first line and column, and then the last line and column."""
        match = _SPAN.fullmatch(self.extent)
        if match is None:
            return None
        numbers = [int(digits[:_MAX_DIGITS]) for digits in match.groups() if digits]
        if len(numbers) == 4:
            return numbers[0], numbers[1], numbers[2], numbers[3]
        return numbers[0], numbers[1], numbers[0], numbers[-1]


def read_map(elf: Elf, series: Series, alignment: int) -> dict[int, Provenance]:
    """Return every entry of a file, by the link-time address of its info table.

    `alignment` is that of the processor's info tables.
    """
    section = elf.sections.get(".data")
    if section is None or not series.has_info_table_maps:
        return {}
    linked = LinkedData(elf)
    data = linked.read(section.address, section.size)
    forms = [
        (_WORDS_D_OR_E, _NODE_D_OR_E, _read_d_or_e),
        (_WORDS_B_OR_C, _NODE_B_OR_C, _read_b_or_c),
    ]
    if series.has_single_map_entries:  # Much other data looks like form A.
        forms.append((_WORDS_A, _NODE_A, _read_a))
    skipped = -section.address % WORD
    kinds = _word_kinds(elf, memoryview(data)[skipped:])
    entries: dict[int, Provenance] = {}
    for words, pattern, read in forms:
        for match in _pattern_of(words).finditer(kinds):
            offset = skipped + match.start() * WORD
            if pattern.match(data, offset):
                with contextlib.suppress(BadDataError):  # The bytes only looked like a node.
                    entries.update(list(read(linked, section.address + offset, alignment)))
        if entries:
            break
    return entries


def _word_kinds(elf: Elf, data: memoryview) -> bytes:
    by_page = bytearray(1 << _PAGE_BITS)
    by_page[: 1 << 8] = bytes([_SMALL]) * (1 << 8)
    by_page[0] |= _TINY
    for section in elf.all_sections:
        if section.flags & SHF_ALLOC:
            kind = _LOADED
            if section.flags & SHF_EXECINSTR:
                kind |= _CODE
            elif not section.flags & SHF_WRITE:
                kind |= _CONSTANT
            last = min(section.address + section.size >> _PAGE_BITS, len(by_page) - 1)
            for page in range(section.address >> _PAGE_BITS, last + 1):
                by_page[page] |= kind
    pages = data[: len(data) - len(data) % WORD].cast("H")[1::4]
    return bytes(map(by_page.__getitem__, pages))


def _pattern_of(words: Sequence[int]) -> re.Pattern[bytes]:
    """Return a pattern for the first of some words in a row, in what `_word_kinds` gives."""
    first, *rest = (
        b"[%s]" % re.escape(bytes(kind for kind in range(2 * _LOADED) if kind & wanted))
        for wanted in words
    )
    return re.compile(b"%s(?=%s)" % (first, b"".join(rest)))


def _check(linked: LinkedData, table: int, closure_type: str, alignment: int) -> None:
    """Raise unless an entry repeats its table's closure type, which other data does not."""
    actual = int.from_bytes(linked.read(table + INFO_TYPE, 4), "little")
    is_same = closure_type == str(actual) or (closure_type == _RETURN_POINT and actual in FRAMES)
    if table % alignment or not linked.is_code(table) or not is_same:
        raise BadDataError("no entry of an info table map")


def _joined(symbol: str, type_text: str, label: str, module: str, span: str) -> Provenance:
    """Make an entry of form A or B, which have the file and the extent in one string."""
    match = re.fullmatch(r"(.*?):([\d(][\d(),:-]*)", span)
    file, extent = match.groups() if match else ("", "")
    return Provenance(symbol, type_text, label, module.rpartition(":")[2], file, extent)


def _read_a(linked: LinkedData, node: int, alignment: int) -> Iterator[tuple[int, Provenance]]:
    table, symbol, kind, *rest = unpack_at("<7Q", linked.read(node, 7 * WORD), 0)
    _check(linked, table, linked.string(kind), alignment)
    yield table, _joined(*map(linked.string, (symbol, *rest)))


def _read_b_or_c(linked: LinkedData, node: int, alignment: int) -> Iterator[tuple[int, Provenance]]:
    _, strings, count, first, _, kind = unpack_at("<4Q2I", linked.read(node, 5 * WORD), 0)
    _check(linked, first, linked.string(strings + kind), alignment)
    # The first entry's last string is a span in form B, and a file in form C.
    head = linked.read(node + 3 * WORD, _FORM_C.size + WORD).ljust(_FORM_C.size + WORD, b"\0")
    last, following = unpack_at("<IQ", head, _FORM_B.size - 4)
    if count > 1:
        is_b = linked.is_code(following) and not following % alignment and not following >> 32
        is_b = is_b and not linked.is_code(unpack_at("<Q", head, _FORM_C.size)[0])
    else:
        is_b = ":" in linked.string(strings + last) or not linked.string(strings + last)
    form = _FORM_B if is_b else _FORM_C
    for table, *offsets in whole_rows(form, linked.read(node + 3 * WORD, count * form.size)):
        symbol, kind, type_text, label, module, *place = (
            linked.string(strings + at) for at in offsets
        )
        _check(linked, table, kind, alignment)
        unit, _, module = module.rpartition(":")
        if is_b:
            yield table, _joined(symbol, type_text, label, module, place[0])
        else:
            yield table, Provenance(symbol, type_text, label, module, place[0], place[1], unit)


def _read_d_or_e(linked: LinkedData, node: int, alignment: int) -> Iterator[tuple[int, Provenance]]:
    fields = unpack_at("<8Q", linked.read(node, 8 * WORD), 0)
    _, is_compressed, count, tables_at, entries_at, entries_size, strings_at, strings_size = fields
    form = {count * entry.size: entry for entry in (_FORM_D, _FORM_E)}.get(entries_size)
    if form is None:
        return

    def contents(address: int, size: int) -> bytes:
        if not is_compressed:
            return linked.read(address, size)
        return expand("info table map", ZSTD, linked.read(address, size + size // 128 + 512), size)

    strings = contents(strings_at, strings_size)
    tables = memoryview(linked.read(tables_at, count * WORD).ljust(count * WORD, b"\0")).cast("Q")
    rows = whole_rows(form, contents(entries_at, entries_size))
    for table, offsets in zip(tables, rows, strict=False):
        symbol, kind, type_text, label, *rest = (string_at(strings, at) for at in offsets)
        _check(linked, table, kind if form is _FORM_D else str(offsets[1]), alignment)
        if form is _FORM_D:
            unit, _, module = rest.pop(0).rpartition(":")
        else:
            names = unpack_at("<2I", linked.read(node + 8 * WORD, WORD), 0)
            unit, module = (string_at(strings, at) for at in names)
        yield table, Provenance(symbol, type_text, label, module, rest[0], rest[1], unit)


def modules_by_file(entries: Mapping[int, Provenance]) -> dict[str, str]:
    """Return the module that each file is named after, or else that mentions it most."""
    users: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries.values():
        users[entry.file][entry.module] += 1
    modules = {module for counts in users.values() for module in counts}
    by_file = {}
    for file, counts in users.items():
        parts = os.path.splitext(file)[0].split("/")
        endings = (".".join(parts[first:]) for first in range(len(parts)))
        most_common = counts.most_common()[0][0]
        by_file[file] = next((ending for ending in endings if ending in modules), most_common)
    return by_file

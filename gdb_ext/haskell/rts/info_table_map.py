"""Reads the tables of `-finfo-table-map`: the name, type and source span behind each info table.

They are found by their shape, so they need no symbol. rts/IPE.h has had five forms:

- A, up to 9.4.2: for each table, its address and six pointers to strings.
- B and C, up to 9.6: a node with a string table and a count, followed by the entries.
- D and E, from 9.8: a node that points to the tables, the entries and the strings.
"""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.binary.compression import ZSTD, expand
from gdb_ext.binary.elf import Elf, string_at
from gdb_ext.binary.linked_data import LinkedData
from gdb_ext.binary.reading import unpack_at, whole_rows
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.layout import FRAMES, INFO_TYPE, WORD, ClosureType
from gdb_ext.haskell.versions import Series

_POINTER, _COUNT = rb"(?!\0{4})....\0{4}", rb"(?!\0{3})...\0{5}"
_SINGLE = re.compile(b"(?=%s)" % (_POINTER * 7), re.DOTALL)
_INLINE = re.compile(rb"(?=\0{8}%s)" % (_POINTER + _COUNT + _POINTER), re.DOTALL)
_APART = re.compile(rb"(?=\0{8}[\0\1]\0{7}%s)" % (_COUNT + _POINTER * 5), re.DOTALL)
_FORM_B, _FORM_C, _FORM_D, _FORM_E = map(struct.Struct, ("<Q6I", "<Q7I4x", "<7I4x", "<6I"))
_SPAN = re.compile(r"(\d+):(\d+)(?:-(\d+))?|\((\d+),(\d+)\)-\((\d+),(\d+)\)")
_MAX_NUMBER = 7  # Digits.
_RETURN_POINT = str(int(ClosureType.STACK))  # The type that the map gives to every frame.


class Provenance(NamedTuple):
    """What is known of one info table. Any part may be empty."""

    name: str  # Of the table, such as sat_s4kL_info.
    type: str
    label: str  # The binding that it is in.
    module: str
    file: str
    extent: str  # As GHC writes it: 3:5-9, or (3,5)-(4,2).
    unit: str = ""

    @property
    def span(self) -> str:
        return f"{self.file}:{self.extent}" if self.file and self.extent else ""

    @property
    def bounds(self) -> tuple[int, int, int, int] | None:
        """The first line and column, and the last."""
        found = _SPAN.fullmatch(self.extent)
        numbers = [int(each[:_MAX_NUMBER]) for each in found.groups() if each] if found else []
        if len(numbers) == 4:
            return numbers[0], numbers[1], numbers[2], numbers[3]
        return (numbers[0], numbers[1], numbers[0], numbers[-1]) if numbers else None


def read_map(elf: Elf, series: Series) -> dict[int, Provenance]:
    """Return every entry of a file, by the link-time address of its info table."""
    section = elf.sections.get(".data")
    if section is None or not series.has_info_table_maps:
        return {}
    linked = LinkedData(elf)
    data = linked.read(section.address, section.size)
    forms = [(_APART, _apart), (_INLINE, _inline)]
    if series.has_single_map_entries:  # Much other data looks like form A, so its search is slow.
        forms.append((_SINGLE, _single))
    entries: dict[int, Provenance] = {}
    for pattern, read in forms:
        for match in pattern.finditer(data):
            node = section.address + match.start()
            if not node % WORD:
                with contextlib.suppress(BadDataError):  # The bytes only looked like a node.
                    entries.update(list(read(linked, node)))
        if entries:
            break
    return entries


def _check(linked: LinkedData, table: int, closure_type: str) -> None:
    """An entry repeats its table's closure type, which tells it from other data."""
    actual = int.from_bytes(linked.read(table + INFO_TYPE, 4), "little")
    is_same = closure_type == str(actual) or (closure_type == _RETURN_POINT and actual in FRAMES)
    if table % WORD or not linked.is_code(table) or not is_same:
        raise BadDataError("no entry of an info table map")


def _joined(symbol: str, of: str, label: str, module: str, span: str) -> Provenance:
    """Forms A and B have the file and the extent in one string."""
    found = re.fullmatch(r"(.*?):([\d(][\d(),:-]*)", span)
    file, extent = found.groups() if found else ("", "")
    return Provenance(symbol, of, label, module.rpartition(":")[2], file, extent)


def _single(linked: LinkedData, node: int) -> Iterator[tuple[int, Provenance]]:
    table, symbol, kind, *rest = unpack_at("<7Q", linked.read(node, 7 * WORD), 0)
    _check(linked, table, linked.string(kind))
    yield table, _joined(*map(linked.string, (symbol, *rest)))


def _inline(linked: LinkedData, node: int) -> Iterator[tuple[int, Provenance]]:
    _, strings, count, first, _, kind = unpack_at("<4Q2I", linked.read(node, 5 * WORD), 0)
    _check(linked, first, linked.string(strings + kind))
    # The first entry's last string is a span in form B, and a file in form C.
    head = linked.read(node + 3 * WORD, _FORM_C.size + WORD).ljust(_FORM_C.size + WORD, b"\0")
    last, following = unpack_at("<IQ", head, _FORM_B.size - 4)
    if count > 1:
        is_b = linked.is_code(following) and not following % WORD and not following >> 32
        is_b = is_b and not linked.is_code(unpack_at("<Q", head, _FORM_C.size)[0])
    else:
        is_b = ":" in linked.string(strings + last) or not linked.string(strings + last)
    form = _FORM_B if is_b else _FORM_C
    for table, *offsets in whole_rows(form, linked.read(node + 3 * WORD, count * form.size)):
        symbol, kind, of, label, module, *place = (linked.string(strings + at) for at in offsets)
        _check(linked, table, kind)
        unit, _, module = module.rpartition(":")
        if is_b:
            yield table, _joined(symbol, of, label, module, place[0])
        else:
            yield table, Provenance(symbol, of, label, module, place[0], place[1], unit)


def _apart(linked: LinkedData, node: int) -> Iterator[tuple[int, Provenance]]:
    fields = unpack_at("<8Q", linked.read(node, 8 * WORD), 0)
    _, is_compressed, count, tables_at, entries_at, entries_size, strings_at, strings_size = fields
    form = {count * each.size: each for each in (_FORM_D, _FORM_E)}.get(entries_size)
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
        symbol, kind, of, label, *rest = (string_at(strings, at) for at in offsets)
        _check(linked, table, kind if form is _FORM_D else str(offsets[1]))
        if form is _FORM_D:
            unit, _, module = rest.pop(0).rpartition(":")
        else:
            names = unpack_at("<2I", linked.read(node + 8 * WORD, WORD), 0)
            unit, module = (string_at(strings, at) for at in names)
        yield table, Provenance(symbol, of, label, module, rest[0], rest[1], unit)

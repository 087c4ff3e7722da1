"""Reads the tables of `-finfo-table-map`: the type and source span behind each info table."""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gdb_ext.binary.elf import ET_EXEC
from gdb_ext.errors import BadDataError, MemoryFaultError
from gdb_ext.haskell.index_schema import haskell_files
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory
from gdb_ext.text import decode

_MAX_ENTRIES = 1 << 22
_MAX_STRING = 4096
_FIRST_WITH_SEPARATE_TABLES = (9, 10)
# IpeBufferEntry in rts/IPE.h, before 9.10 and from then on. IpeBufferListNode is there too.
_OLD_ENTRY = struct.Struct("<Q8I")
_ENTRY = struct.Struct("<6I")


class Provenance:
    """The type and source span of one info table. Its strings are read on demand."""

    def __init__(self, text: Callable[[int], str], offsets: _Offsets) -> None:
        self._text = text
        self._offsets = offsets

    @property
    def type(self) -> str:
        return self._text(self._offsets.type)

    @property
    def label(self) -> str:
        return self._text(self._offsets.label)

    @property
    def module(self) -> str:
        return self._text(self._offsets.module)

    @property
    def start(self) -> tuple[str, int, int] | None:
        """The file, line and column at which its span starts."""
        found = re.match(r"\(?(\d{1,7})[:,](\d{1,4})", self._text(self._offsets.span))
        return (self._text(self._offsets.file), int(found[1]), int(found[2])) if found else None

    @property
    def span(self) -> str:
        file, span = self._text(self._offsets.file), self._text(self._offsets.span)
        return f"{file}:{span}" if file and span else ""


class _Offsets(NamedTuple):
    type: int
    label: int
    module: int
    file: int
    span: int


def read_all(program: Program, heap: Heap) -> dict[int, Provenance]:
    """Return every entry, by the address of its info table.

    The strings never change, so the memory of any stop will do.
    """
    found: dict[int, Provenance] = {}
    for image, facts, bias in haskell_files(program):
        if facts["has_info_table_map"]:
            found.update(_read(image, bias, heap.memory, heap.layout.version))
    return found


def read_from_file(image: Image, version: tuple[int, int]) -> dict[int, Provenance]:
    """Return the entries of a file that is not running. Only one at a fixed address has any."""

    def read(address: int, size: int) -> bytes:
        data = image.elf.read(address, size)
        if len(data) < size:
            raise MemoryFaultError(address)
        return data

    return _read(image, 0, Memory(read), version) if image.elf.type == ET_EXEC else {}


def _read(
    image: Image, bias: int, memory: Memory, version: tuple[int, int]
) -> dict[int, Provenance]:
    found: dict[int, Provenance] = {}
    read = _entries if version >= _FIRST_WITH_SEPARATE_TABLES else _old_entries
    for _, address in image.symbols.symbols_ending("_ipe_buf"):
        with contextlib.suppress(BadDataError):
            found.update(read(memory, address + bias))
    return found


def _strings_at(memory: Memory, table: int) -> Callable[[int], str]:
    return lambda offset: decode(memory.c_string(table + offset, _MAX_STRING))


def _old_entries(memory: Memory, node: int) -> Iterator[tuple[int, Provenance]]:
    _, strings, count = memory.words(node, 3)
    text = _strings_at(memory, strings)
    entries = memory.read(node + 3 * WORD, min(count, _MAX_ENTRIES) * _OLD_ENTRY.size)
    for table, _, _, *offsets, _ in _OLD_ENTRY.iter_unpack(entries):
        yield table, Provenance(text, _Offsets(*offsets))


def _entries(memory: Memory, node: int) -> Iterator[tuple[int, Provenance]]:
    _, is_compressed, count, tables, entries, _, strings, _, unit_and_module = memory.words(node, 9)
    if is_compressed or count > _MAX_ENTRIES:
        return
    text, module = _strings_at(memory, strings), unit_and_module >> 32
    rows = _ENTRY.iter_unpack(memory.read(entries, count * _ENTRY.size))
    for table, (_, _, type_at, label, file, span) in zip(
        memory.words(tables, count), rows, strict=True
    ):
        yield table, Provenance(text, _Offsets(type_at, label, module, file, span))

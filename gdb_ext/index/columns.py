"""Columns of integers, a pool of strings and some JSON, in a form that loads without parsing.

A set of columns is declared once, as a NamedTuple whose fields are `Column`s. The writer passes an
instance to `add_columns`, and the reader gets one back from `read`.
"""

from __future__ import annotations

import json
import struct
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from gdb_ext.errors import BadDataError
from gdb_ext.text import decode, encode

Column = Sequence[int]
Columns = TypeVar("Columns", bound=NamedTuple)

_OFFSETS = "string_offsets"


def as_column(values: Iterable[int]) -> array[int]:
    try:
        return array("q", values)
    except OverflowError:
        raise BadDataError("an address or a size does not fit in 63 bits") from None


def find_row(column: Column, value: int) -> int | None:
    """Return the row of a value in a sorted column, or None."""
    row = bisect_left(column, value)
    return row if row < len(column) and column[row] == value else None


class TablesBuilder:
    def __init__(self) -> None:
        self._columns: dict[str, array[int]] = {}
        self._strings: dict[str, int] = {"": 0}

    def add_numbers(self, name: str, values: Iterable[int]) -> None:
        assert name not in self._columns, name
        self._columns[name] = as_column(values)

    def add_columns(self, columns: NamedTuple) -> None:
        for name, values in columns._asdict().items():
            self.add_numbers(name, values)

    def intern(self, texts: Iterable[str]) -> list[int]:
        """Put strings in the pool, and return the numbers by which `ColumnReader` finds them."""
        pool = self._strings
        return [pool.setdefault(text, len(pool)) for text in texts]

    def to_bytes(self, facts: Mapping[str, object]) -> bytes:
        pool = [encode(string) for string in self._strings]
        self.add_numbers(_OFFSETS, list(accumulate(map(len, pool), initial=0)))
        lengths = {name: len(column) for name, column in self._columns.items()}
        header = json.dumps({"facts": facts, "columns": lengths}).encode()
        header += b" " * (-len(header) % 8)
        columns = self._columns.values()
        return b"".join([struct.pack("<Q", len(header)), header, *columns, b"".join(pool)])


class ColumnReader:
    """Reads columns.

    The bytes are trusted: they were just built, or passed the cache's checksum.
    """

    def __init__(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        at = 8 + struct.unpack_from("<Q", view)[0]
        header = json.loads(bytes(view[8:at]))
        self.header: Any = header["facts"]
        self._columns: dict[str, Column] = {}
        for name, length in header["columns"].items():
            self._columns[name] = view[at : at + 8 * length].cast("q")
            at += 8 * length
        self._pool = view[at:]
        self._offsets = self._columns[_OFFSETS]
        self._strings: dict[int, str] = {}
        self._sets: dict[type, Any] = {}

    def column(self, name: str) -> Column:
        return self._columns[name]

    def read(self, kind: type[Columns]) -> Columns:
        """Return the columns that a NamedTuple's fields name."""
        if kind not in self._sets:
            self._sets[kind] = kind._make(map(self.column, kind._fields))
        columns: Columns = self._sets[kind]
        return columns

    def string(self, number: int) -> str:
        """Return a string from the pool, by the number that `intern` gave to it."""
        text = self._strings.get(number)
        if text is None:
            raw = self._pool[self._offsets[number] : self._offsets[number + 1]]
            text = self._strings[number] = decode(bytes(raw))
        return text

"""Columns of integers and a pool of strings, in a form that loads without being parsed."""

from __future__ import annotations

import json
import struct
from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from gdb_ext.text import decode, encode

_OFFSETS = "string_offsets"


class TablesBuilder:
    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self._columns: dict[str, array[int]] = {}
        self._strings: dict[str, int] = {"": 0}

    def add_numbers(self, name: str, values: Iterable[int]) -> None:
        """Bytes are taken for a column that is already packed."""
        self._columns[name] = array("q", values)

    def add_strings(self, name: str, values: Iterable[str]) -> None:
        pool = self._strings
        self._columns[name] = array("q", [pool.setdefault(value, len(pool)) for value in values])

    def to_bytes(self) -> bytes:
        pool = [encode(string) for string in self._strings]
        self.add_numbers(_OFFSETS, list(accumulate(map(len, pool), initial=0)))
        lengths = {name: len(column) for name, column in self._columns.items()}
        header = json.dumps({"facts": self.facts, "columns": lengths}).encode()
        header += b" " * (-len(header) % 8)
        columns = self._columns.values()
        return b"".join([struct.pack("<Q", len(header)), header, *columns, b"".join(pool)])


class Tables:
    def __init__(self, data: bytes | memoryview) -> None:
        self.data = view = memoryview(data)
        at = 8 + struct.unpack_from("<Q", view)[0]
        header = json.loads(bytes(view[8:at]))
        self.facts: dict[str, Any] = header["facts"]
        self._columns: dict[str, Sequence[int]] = {}
        for name, length in header["columns"].items():
            self._columns[name] = view[at : at + 8 * length].cast("q")
            at += 8 * length
        self._pool = view[at:]
        self._offsets = self._columns[_OFFSETS]
        self._strings: dict[int, str] = {}

    def column(self, name: str) -> Sequence[int]:
        return self._columns[name]

    def string(self, number: int) -> str:
        text = self._strings.get(number)
        if text is None:
            raw = self._pool[self._offsets[number] : self._offsets[number + 1]]
            text = self._strings[number] = decode(bytes(raw))
        return text

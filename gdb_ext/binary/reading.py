"""Reads fields from bytes that may be damaged. Running off the end raises `BadDataError`."""

from __future__ import annotations

import struct
from typing import Any

from gdb_ext.errors import BadDataError


class TruncatedError(BadDataError):
    def __init__(self) -> None:
        super().__init__("a record runs past the end of its data")


def unpack_at(shape: str, data: bytes, offset: int) -> tuple[Any, ...]:
    if not 0 <= offset <= len(data) - struct.calcsize(shape):
        raise TruncatedError
    return struct.unpack_from(shape, data, offset)


def byte_at(data: bytes, offset: int) -> int:
    if not 0 <= offset < len(data):
        raise TruncatedError
    return data[offset]


def string_end(data: bytes, offset: int) -> int:
    """Return the position of the NUL that ends the string at `offset`."""
    end = data.find(0, min(offset, len(data)))
    if end < 0:
        raise TruncatedError
    return end


def whole_rows(shape: struct.Struct, table: bytes) -> list[tuple[Any, ...]]:
    """Return the rows of a table, without a last one that is cut short."""
    return list(shape.iter_unpack(table[: len(table) - len(table) % shape.size]))

"""Reads the bits of gdb's values, including those that gdb leaves out of a number."""

from __future__ import annotations

from functools import cache

import gdb

from gdb_ext.debugger.host.inferior import WORD_MASK
from gdb_ext.model.variables import KEY_PREFIX, Contents

_WORD = 8


def key_of(value: gdb.Value) -> str:
    """Return a source variable's key, the typedef name that identifies it; empty for others."""
    return key_in(value.type)


def key_in(value_type: gdb.Type) -> str:
    """Return the key among the two outermost typedefs of a type; empty if there is none."""
    for _ in range(2):
        if value_type.code != gdb.TYPE_CODE_TYPEDEF:
            break
        if value_type.name and value_type.name.startswith(KEY_PREFIX):
            return value_type.name
        value_type = value_type.target()
    return ""


def contents_of(value: gdb.Value) -> Contents:
    """Return what a source variable holds, or a value of one of the languages' types."""
    value_type = value.type.strip_typedefs()
    if value_type.code == gdb.TYPE_CODE_STRUCT:
        word, *more = (int(value[field]) for field in value_type.fields() if not field.name)
        return Contents(word & WORD_MASK, *more)
    value.fetch_lazy()
    if value.is_optimized_out or not key_of(value):
        return Contents(_bits_of(value))
    return Contents(None, float(value) if value_type.code == gdb.TYPE_CODE_FLT else int(value))


def is_unevaluated_number(value: gdb.Value) -> bool:
    """Return whether a source variable of a numeric type holds a thunk, which gdb cannot read."""
    is_structure = value.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT
    if not key_of(value) or is_structure or not value.is_optimized_out:
        return False
    return not _bytes_of(value)[0].is_optimized_out


@cache
def byte_array() -> gdb.Type:
    """Return an array of unknown length. gdb 18 casts a partly optimised-out value to no other.

    The first call runs a command, and so must not come from a printer: gdb would take that moment
    to run the commands of the breakpoint that it is reporting.
    """
    with gdb.with_parameter("language", "c"):
        return gdb.parse_and_eval("(unsigned char (*)[]) 0").type.target()


def _bytes_of(value: gdb.Value) -> gdb.Value:
    value.fetch_lazy()  # gdb 13 aborts if it has to fetch it after the cast.
    return gdb.Value(value).cast(byte_array())  # This cast changes its operand, hence the copy.


def _bits_of(value: gdb.Value) -> int:
    """Return a word's bits. Its top byte is zero if that alone is optimised out."""
    data = _bytes_of(value)
    size = _WORD - 1 if data[_WORD - 1].is_optimized_out else _WORD
    return int.from_bytes(bytes(int(data[index]) for index in range(size)), "little")

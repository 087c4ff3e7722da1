"""Copies a value out of the process, so that a definition can use it after a collection."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, TAG_MASK, WORD, ClosureType
from gdb_ext.haskell.values.closure import Closure

_MAX_OBJECTS, _MAX_BYTES = 2000, 1 << 20
# These hold a byte array, and no address within it.
_OWNS_ITS_BYTES = (".Text", ".IP", ".IN", ".NB", ".SBS")


class _Object(NamedTuple):
    table: int
    tag: int  # The low bits of a pointer to it.
    fields: list[int]  # The addresses that they had.
    raw: bytes


class ValueCopy(NamedTuple):
    """Constructors on the heap. What is in the program's file is not copied."""

    root: int
    objects: dict[int, _Object]

    def written(self, add: Callable[[bytes], int]) -> int:
        """Return a pointer to the value, given a function that stores bytes and says where."""
        # The objects hold each other's addresses, so those must be known first.
        position, pointers = add(b""), {}
        for address, (_, tag, fields, raw) in self.objects.items():
            pointers[address] = position + tag
            position += WORD * (1 + len(fields)) + len(raw)
        data = b"".join(
            struct.pack(f"<{1 + len(fields)}Q", table, *(pointers.get(f, f) for f in fields)) + raw
            for table, _, fields, raw in self.objects.values()
        )
        add(data)
        return pointers.get(self.root, self.root)


def copy_of(value: Closure) -> ValueCopy | None:
    """Return None if a value is large, or holds a function or anything that can change."""
    objects: dict[int, _Object] = {}
    program, pending = value.inspector.program, [(value, False)]
    try:
        while pending:
            closure, may_be_bytes = pending.pop()
            table = closure.table
            if closure.address in objects or program.mapping_at(closure.address):
                continue
            if not program.mapping_at(table.address) or len(objects) == _MAX_OBJECTS:
                return None
            if table.type in CONSTRUCTORS:
                fields = list(map(_reference, closure.fields))
                tag = min(table.tag + 1, TAG_MASK)
                objects[closure.address] = _Object(table.address, tag, fields, closure.raw_bytes)
                owns_bytes = closure.constructor.endswith(_OWNS_ITS_BYTES)
                pending += ((field, owns_bytes) for field in closure.fields)
            elif table.type == ClosureType.ARR_WORDS and may_be_bytes:
                size = len(closure.byte_range())
                if size > _MAX_BYTES:
                    return None
                raw = closure.heap.memory.read(closure.address + WORD, WORD + size + -size % WORD)
                objects[closure.address] = _Object(table.address, 0, [], raw)
            else:
                return None
        return ValueCopy(_reference(value), objects)
    except BadDataError:
        return None


def _reference(closure: Closure) -> int:
    """Return the address of what will be copied, or a tagged pointer to what will not."""
    is_static = closure.inspector.program.mapping_at(closure.address)
    if is_static and closure.table.type in CONSTRUCTORS:
        return closure.address + min(closure.table.tag + 1, TAG_MASK)
    return closure.address

"""Finds the object on which the collector has failed, and the one that lies just before it."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, TAG_MASK, THUNKS, WORD, ClosureType
from gdb_ext.haskell.values.closure import ARRAYS, MVARS, SMALL_ARRAYS, VARIABLES, Closure
from gdb_ext.haskell.values.inspector import Inspector

MAX_OBJECTS = 100_000
_MAX_NEIGHBOUR_WORDS = 4096


class Damage(NamedTuple):
    address: int
    holder: Closure | None  # The object that points there; None if a stack frame does.


def find_damage(inspector: Inspector, roots: Iterable[int]) -> Damage | None:
    """Return the nearest pointer from the roots that leads to no object."""
    pending: deque[tuple[int, Closure | None]] = deque((root, None) for root in roots)
    seen: set[int] = set()
    while pending and len(seen) < MAX_OBJECTS:
        pointer, holder = pending.popleft()
        if pointer in seen:
            continue
        seen.add(pointer)
        try:
            inspector.heap.closure(pointer)
        except BadDataError:
            return Damage(pointer & ~TAG_MASK, holder)
        with contextlib.suppress(BadDataError):
            closure = inspector.closure(pointer)
            pending += ((field, closure) for field in _pointers_in(closure))
    return None


def _pointers_in(closure: Closure) -> Iterator[int]:
    kind = closure.table.type
    if kind in VARIABLES:
        yield closure.heap.slot(closure.address, 0)
    elif kind in MVARS:
        yield closure.heap.slot(closure.address, 2)
    elif kind in ARRAYS or kind in SMALL_ARRAYS:
        yield from (element.pointer for element in islice(closure.elements(), MAX_OBJECTS))
    else:
        yield from (field.pointer for field in closure.fields)


def neighbour_before(heap: Heap, address: int) -> tuple[int, int] | None:
    """Return the address of the object that ends at an address, and where it is now."""
    for start in range(address - 2 * WORD, address - WORD * _MAX_NEIGHBOUR_WORDS, -WORD):
        with contextlib.suppress(BadDataError):
            moved, table = heap.closure(start)
            if start + _size(heap, moved, table) == address:
                return start, moved
    return None


def _size(heap: Heap, address: int, table: InfoTable) -> int:
    """Return an object's size in bytes; zero for the kinds that C code is never given."""
    if table.type == ClosureType.ARR_WORDS:
        return heap.header + WORD + -(-heap.slot(address, 0) // WORD) * WORD
    if table.type in CONSTRUCTORS or table.type in FUNCTIONS or table.type in THUNKS:
        result_words = 1 if table.type in THUNKS else 0
        return heap.header + WORD * (result_words + table.pointers + table.raw_words)
    return 0

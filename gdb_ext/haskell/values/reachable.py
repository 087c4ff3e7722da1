"""Finds the closures that a stack frame, or another closure, leads to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.stack import pointer_slots
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector


def held_by_frame(inspector: Inspector, frame: int, table: InfoTable) -> list[Closure]:
    """Return the closures in the live pointer slots of the frame at an address."""
    slots = pointer_slots(inspector.heap, frame, table)
    pointers = map(inspector.heap.memory.word, slots)
    return [inspector.closure(pointer) for pointer in pointers if not inspector.is_node(pointer)]


def reachable(
    roots: Iterable[Closure], parts_of: Callable[[Closure], Iterable[Closure]], limit: int
) -> Iterator[Closure]:
    """Yield up to `limit` closures, breadth first. A shared closure may come more than once."""
    queue = list(roots)
    for closure in islice(queue, limit):
        yield closure
        queue += parts_of(closure)

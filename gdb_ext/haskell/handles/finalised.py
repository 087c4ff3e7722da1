"""Finds the Handles that have a finalizer, whether or not the program can still reach them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.handles.handle import Opened, opened_by
from gdb_ext.haskell.library.sequences import string_of
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.thread_list import generations
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import MVARS
from gdb_ext.haskell.values.inspector import Inspector

_GENERATION_WORDS, _CAPABILITY_WORDS = 64, 48  # Weak pointers are listed somewhere among these.
_MAX_WEAK_POINTERS = 20_000


def weak_pointers(inspector: Inspector, threads: Iterable[int]) -> Iterator[int]:
    """Yield the first weak pointers of the generations, and of some threads' capabilities."""
    heap, memory, seen = inspector.heap, inspector.heap.memory, set[int]()
    heads: list[int] = []
    with contextlib.suppress(BadDataError):
        for capability in {heap.field(thread, heap.layout.capability) for thread in threads}:
            heads += memory.words(capability + layout.CAPABILITY_RUN_QUEUE, _CAPABILITY_WORDS)
        for generation in generations(inspector.program, memory):
            heads += memory.words(generation, _GENERATION_WORDS)
    for pointer in heads:
        while len(seen) < _MAX_WEAK_POINTERS:
            weak = heap.find(pointer, ClosureType.WEAK)
            if not weak or weak in seen:
                break
            seen.add(weak)
            yield weak
            pointer = heap.field(weak, layout.WEAK_LINK)


def finalised(inspector: Inspector, weak_list: Iterable[int]) -> Iterator[Opened]:
    """Yield the open Handles among the keys of some weak pointers."""
    heap = inspector.heap
    for weak in weak_list:
        with contextlib.suppress(BadDataError):
            key = inspector.closure(heap.field(weak, layout.WEAK_KEY))
            if key.table.type in MVARS and (opened := opened_by(key, None)):
                # The finalizer has the Handle's name, for its error message.
                finalizer = inspector.closure(heap.field(weak, layout.WEAK_FINALIZER))
                name = next(filter(None, map(string_of, references.held_by(finalizer))), None)
                yield opened_by(key, name) or opened

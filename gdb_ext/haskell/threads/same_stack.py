"""Tells cheaply when two parked threads have the same stack, so that it is worked out only once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import NamedTuple

from gdb_ext.haskell.frames.visible_frames import FrameNamer
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import TAG_MASK, WORD, ClosureType

_MAX_PATTERNS = 8  # Patterns kept for stacks with the same top frame and length.
_MAX_MISSES = 64  # After this many misses in a row, only one stack in this many gets a pattern.


class _Pattern(NamedTuple):
    """Where the frames of a one-chunk stack are."""

    return_addresses_of: Callable[[Sequence[int]], object]
    return_addresses: object
    handlers: list[int]  # The words that point to exception handlers.
    sites: list[int]  # The words in which marks have their sites.
    inferred: list[int]  # The frames that are shown as what they hold.


class StackComparer:
    def __init__(self, heap: Heap, namer: FrameNamer) -> None:
        self._heap = heap
        self._namer = namer
        self._patterns: dict[tuple[int, int], list[_Pattern]] = {}
        self._misses: Counter[tuple[int, int]] = Counter()

    def key(self, thread: int) -> Hashable:
        """Return a key that is equal for threads with the same frames and handlers.

        A deep stack gets a key of its own.
        """
        heap = self._heap
        chunk = stack.top_chunk(heap, thread)
        words = heap.memory.words(chunk.sp, (chunk.end - chunk.sp) // WORD)
        pattern = self._pattern(words) if words else None
        if pattern is None:
            return thread
        run = stack.Run(chunk.sp, words, [], 0, "")
        key: list[object] = [pattern.return_addresses]
        for offset in pattern.handlers:
            code = heap.memory.word(run.word(offset) & ~TAG_MASK)
            key.append(heap.closure(code)[1].address if code & 1 else code)
        key += [words[offset] for offset in pattern.sites]
        key += [self._namer.inferred(heap, run, offset) for offset in pattern.inferred]
        return tuple(key)

    def _pattern(self, words: Sequence[int]) -> _Pattern | None:
        shape = words[0], len(words)
        known = self._patterns.setdefault(shape, [])
        for pattern in known:
            if pattern.return_addresses_of(words) == pattern.return_addresses:
                self._misses[shape] = 0
                return pattern
        self._misses[shape] += 1
        if self._misses[shape] > _MAX_MISSES and self._misses[shape] % _MAX_MISSES:
            return None
        heap = self._heap
        offsets, is_whole = stack.frame_offsets(heap, words, 0)
        tables = [heap.tables.table(heap.memory, words[offset]) for offset in offsets]
        types = [table.type for table in tables if table]
        if not is_whole or types[-1] != ClosureType.STOP_FRAME or ClosureType.RET_FUN in types:
            return None
        handler = (heap.header + heap.layout.catch_handler) // WORD
        handlers = [
            offset + handler
            for offset, kind in zip(offsets, types, strict=True)
            if kind == ClosureType.CATCH_FRAME
        ]
        inferred = [offset for offset in offsets if self._namer.can_infer(heap, words[offset])]
        sites = [offset + 1 for offset in offsets if self._namer.is_mark(heap, words[offset])]
        getter = itemgetter(*offsets)
        pattern = _Pattern(getter, getter(words), handlers, sites, inferred)
        known[:] = [pattern, *known[: _MAX_PATTERNS - 1]]
        return pattern

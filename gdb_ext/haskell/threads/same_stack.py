"""Tells cheaply when two parked threads have the same stack, so that it is worked out only once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from itertools import compress
from operator import itemgetter, not_
from typing import NamedTuple

from gdb_ext.haskell.frames.visible_frames import FrameNamer
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import TAG_MASK, WORD, ClosureType
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Program


class _Detail(Enum):
    """What tells two frames apart, besides their return addresses."""

    HANDLER = auto()
    SITE = auto()  # Of a mark.
    INFERRED = auto()  # The frame is shown as what it holds.
    SIZE = auto()  # The frames beneath may be anywhere, so the stack is not compared.


class _Pattern(NamedTuple):
    """Where the frames of a one-chunk stack are."""

    return_addresses_of: Callable[[Sequence[int]], object]
    return_addresses: object
    offsets: list[int]
    details: list[tuple[int, _Detail]]  # Each with its frame's offset.


class StackComparer:
    def __init__(self, program: Program, heap: Heap, namer: FrameNamer) -> None:
        self._program = program
        self._heap = heap
        self._namer = namer
        self._handler = (heap.header + heap.layout.catch_handler) // WORD
        self._patterns: dict[tuple[int, int], _Pattern] = {}  # The latest, by top frame and length.
        self._details: dict[int, list[_Detail]] = {}  # By return address.
        self._in_program: set[int] = set()  # The return addresses in the program's own code.
        self._without_details: set[int] = set()

    def key(self, thread: int) -> tuple[Hashable, stack.Chunk, stack.Run | None]:
        """Return a key that is equal for threads with the same frames and handlers.

        With it come the top chunk and its frames. A deep stack has its own key, and no frames.
        """
        heap = self._heap
        chunk = stack.top_chunk(heap, thread)
        words = heap.memory.words(chunk.sp, (chunk.end - chunk.sp) // WORD)
        pattern = self._pattern(words) if words else None
        if pattern is None:
            return thread, chunk, None
        run = stack.Run(chunk.sp, words, pattern.offsets, chunk.end, "")
        key = [pattern.return_addresses]
        for offset, detail in pattern.details:
            if detail is _Detail.HANDLER:
                code = heap.memory.word(run.word(offset + self._handler) & ~TAG_MASK)
                key.append(heap.closure(code)[1].address if code & 1 else code)
            elif detail is _Detail.SITE:
                key.append(words[offset + 1])
            else:
                key.append(self._namer.inferred(heap, run, offset))
        return tuple(key), chunk, run

    def wait_key(self, run: stack.Run, awaited: int) -> Hashable:
        """Return the words of a stack as far as the program's code, but for what is waited on."""
        words, end = run.words, len(run.words)
        for offset in run.offsets:
            if words[offset] in self._in_program:
                end = offset + 1
                break
        return tuple([None if word == awaited else word for word in words[:end]])

    def _pattern(self, words: Sequence[int]) -> _Pattern | None:
        heap, shape = self._heap, (words[0], len(words))
        pattern = self._patterns.get(shape)
        if pattern and pattern.return_addresses_of(words) == pattern.return_addresses:
            return pattern
        if not stack.may_end_thread(heap, words):
            return None
        offsets, is_whole = stack.frame_offsets(heap, words, 0)
        if not is_whole or stack.frame_type(heap, words[offsets[-1]]) != ClosureType.STOP_FRAME:
            return None
        getter = itemgetter(*offsets)
        details: list[tuple[int, _Detail]] = []
        codes = getter(words) if len(offsets) > 1 else (words[0],)
        are_plain = map(self._without_details.__contains__, codes)
        for offset in compress(offsets, map(not_, are_plain)):
            for detail in self._details.get(words[offset]) or self._read_details(words[offset]):
                if detail is _Detail.SIZE:
                    return None
                details.append((offset, detail))
        pattern = self._patterns[shape] = _Pattern(getter, codes, offsets, details)
        return pattern

    def _read_details(self, return_address: int) -> list[_Detail]:
        kind = stack.frame_type(self._heap, return_address)
        place = self._program.place(return_address)
        if place and place.origin >= Origin.PROGRAM:
            self._in_program.add(return_address)
        applies = {
            _Detail.SIZE: kind == ClosureType.RET_FUN,
            _Detail.HANDLER: kind == ClosureType.CATCH_FRAME,
            _Detail.SITE: self._namer.is_mark(self._heap, return_address),
            _Detail.INFERRED: self._namer.can_infer(self._heap, return_address),
        }
        details = self._details[return_address] = [name for name in applies if applies[name]]
        if not details:
            self._without_details.add(return_address)
        return details

"""Walks a Haskell stack: a chain of chunks, each a run of frames sized by their info tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import VARIABLE_SIZE, InfoTable, frame_bitmap
from gdb_ext.haskell.rts.layout import WORD, ClosureType

MAX_CHUNK_WORDS = 1 << 25
_CHUNKS_AT_FIRST = 4
_LAST_FRAMES = (ClosureType.STOP_FRAME, ClosureType.UNDERFLOW_FRAME)
_LONGEST_LAST_FRAME = 4  # With a profiling header.


class Chunk(NamedTuple):
    address: int
    start: int
    sp: int  # Stale while its thread runs.
    end: int


class Run(NamedTuple):
    """The frames of one chunk."""

    sp: int
    words: Sequence[int]
    offsets: list[int]  # Where each frame starts in `words`.
    bottom: int  # The depth of a frame is this less its address.
    problem: str  # Why the stack cannot be read beyond these frames; empty if it can.

    def word(self, offset: int) -> int:
        """Return a word that a frame's type promises, which a damaged frame may lack."""
        if offset >= len(self.words):
            raise BadDataError(f"the frame before {self.sp + WORD * offset:#x} is too short")
        return self.words[offset]


def read_chunk(heap: Heap, pointer: int) -> Chunk:
    """Read a stack chunk. If the collector is moving it, read the copy that is complete."""
    moved = heap.find(pointer, ClosureType.STACK)
    for address in (moved, pointer) if moved else ():
        start = address + heap.header + layout.STACK_WORDS
        size = heap.field(address, layout.STACK_SIZE) & 0xFFFFFFFF
        sp = heap.field(address, layout.STACK_SP)
        if size <= MAX_CHUNK_WORDS and start <= sp <= start + WORD * size and not sp % WORD:
            return Chunk(address, start, sp, start + WORD * size)
    raise BadDataError(f"no stack chunk at {pointer:#x}")


def top_chunk(heap: Heap, thread: int) -> Chunk:
    return read_chunk(heap, heap.field(thread, layout.TSO_STACK))


def frame_offsets(
    heap: Heap, words: Sequence[int], offset: int, most: int = MAX_CHUNK_WORDS
) -> tuple[list[int], bool]:
    """Return the frames from `offset` on, and whether they end exactly as a chunk should."""
    offsets: list[int] = []
    add, known_size, count = offsets.append, heap.tables.frame_sizes.get, len(words)
    for _ in repeat(None, most):
        if offset >= count:
            break
        size = known_size(words[offset]) or _frame_size(heap, words, offset)
        if not size or offset + size > count:
            break
        add(offset)
        offset += size
    is_whole = bool(offsets) and count - offsets[-1] <= _LONGEST_LAST_FRAME
    return offsets, is_whole and frame_type(heap, words[offsets[-1]]) in _LAST_FRAMES


def frame_type(heap: Heap, return_address: int) -> ClosureType:
    table = heap.tables.table(heap.memory, return_address)
    return table.type if table else ClosureType.INVALID_OBJECT


def may_end_thread(heap: Heap, words: Sequence[int]) -> bool:
    """Return whether a chunk's words may be a whole stack, as they end in no underflow frame."""
    return len(words) < 2 or frame_type(heap, words[-2]) != ClosureType.UNDERFLOW_FRAME


def _frame_size(heap: Heap, words: Sequence[int], offset: int) -> int:
    size = heap.tables.frame_size(heap.memory, words[offset])
    if size != VARIABLE_SIZE:
        return size
    if offset + 1 >= len(words):
        return 0
    if frame_type(heap, words[offset]) == ClosureType.RET_FUN:
        return layout.FUNCTION_FRAME_WORDS + words[offset + 1]
    bytecode = heap.find(words[offset + 1], ClosureType.BCO)
    return 2 + heap.field(bytecode, layout.BYTECODE_BITMAP) if bytecode else 0


def first_frame(heap: Heap, sp: int, end: int, expected: int | None) -> tuple[int, bool]:
    """Return the first whole frame above the Sp of running code, and whether it is `expected`.

    The slots of the running procedure are not yet a frame. Without unwind rows to say how many
    they are, the first word from which the frames run exactly to the chunk's end is taken.
    """
    words = heap.memory.words(sp, (end - sp) // WORD)
    hint = -1 if expected is None or expected % WORD else (expected - sp) // WORD
    best, furthest = 0, 0
    tried: set[int] = set()
    for offset in chain([hint] if hint >= 0 else [], range(len(words))):
        if offset in tried:
            continue
        offsets, is_whole = frame_offsets(heap, words, offset)
        if is_whole and (offset == hint or not furthest or _could_be_slots(furthest, offset)):
            return sp + WORD * offset, offset == hint
        if is_whole:
            break
        if offset == hint and offsets:  # The damage is further down.
            return sp + WORD * offset, True
        tried.update(offsets)
        if len(offsets) > furthest:
            best, furthest = offset, len(offsets)
    return sp + WORD * best, False


def _could_be_slots(frames_passed: int, words_passed: int) -> bool:
    """Return whether the words that a scan skipped can be one procedure's slots, and not damage."""
    return frames_passed <= 2 and words_passed <= 512


def next_chunk(heap: Heap, chunk: Chunk) -> int:
    """Return where the chunk's underflow frame leads; zero if it has none."""
    return_address, following = heap.memory.words(chunk.end - 2 * WORD, 2)
    return following if frame_type(heap, return_address) == ClosureType.UNDERFLOW_FRAME else 0


def _linked_chunks(heap: Heap, top: Chunk, most: int) -> tuple[list[Chunk], str]:
    """Return up to `most` chunks from the top, and what is wrong with the link after them."""
    chunks, seen = [top], {top.address}
    try:
        while len(chunks) < most and (following := next_chunk(heap, chunks[-1])):
            chunk = read_chunk(heap, following)
            if chunk.address in seen:
                return chunks, f"the stack chunk at {chunk.address:#x} leads back to itself"
            seen.add(chunk.address)
            chunks.append(chunk)
    except BadDataError as error:
        return chunks, str(error)
    return chunks, ""


def _size(chunk: Chunk) -> int:
    """Return a chunk's bytes in use, less its underflow frame: those come and go as it grows."""
    return chunk.end - chunk.sp - 2 * WORD


class Stack:
    """A thread's stack from `sp` down. Only the chunks that are asked for are read."""

    def __init__(self, heap: Heap, top: Chunk, sp: int, whole: Run | None = None) -> None:
        """`whole` is for a caller that has read the frames, and found that they are all."""
        self._heap = heap
        self.sp = sp
        self._whole = self._top = whole
        if whole:
            self._chunks, self._broken_link, self._has_more, self._beneath = [top], "", False, [0]
            return
        self._chunks, self._broken_link = _linked_chunks(
            heap, top._replace(sp=sp), _CHUNKS_AT_FIRST
        )
        self._has_more = len(self._chunks) == _CHUNKS_AT_FIRST
        known = heap.chunk_depths().get(self._key(-2)) if self._has_more else None
        if known is not None:
            self._measure(known - _size(self._chunks[-1]))
        elif self._has_more:
            self._read_all_chunks()
        else:
            self._measure(0)

    def _key(self, number: int) -> tuple[int, int]:
        """Return the key of a chunk in `ChunkDepths`."""
        return self._chunks[number].address, self._chunks[number + 1].sp

    def _measure(self, beneath_last: int) -> None:
        """Note the bytes beneath each chunk, given the bytes beneath the last one read."""
        sizes = map(_size, reversed(self._chunks[1:]))
        self._beneath = list(accumulate(sizes, initial=beneath_last))[::-1]

    def _read_all_chunks(self) -> None:
        if self._has_more:
            self._has_more = False
            self._chunks, self._broken_link = _linked_chunks(
                self._heap, self._chunks[0], MAX_CHUNK_WORDS
            )
            self._measure(0)
            if not self._broken_link:
                keys = map(self._key, range(len(self._chunks) - 1))
                self._heap.chunk_depths().update(zip(keys, self._beneath, strict=False))

    def _numbers(self) -> Iterator[int]:
        """Yield the number of each chunk from the top, and read the later chunks only if needed."""
        first = len(self._chunks)
        yield from range(first)
        self._read_all_chunks()
        yield from range(first, len(self._chunks))

    def _run(self, number: int) -> Run:
        if number:
            return self._read_run(number)
        if self._top is None:  # Most questions are about the top chunk, so it is kept.
            self._top = self._read_run(0)
        return self._top

    def _read_run(self, number: int) -> Run:
        heap, chunk = self._heap, self._chunks[number]
        bottom = chunk.end + self._beneath[number]
        try:
            words = heap.memory.words(chunk.sp, (chunk.end - chunk.sp) // WORD)
        except BadDataError as error:
            return Run(chunk.sp, (), [], bottom, str(error))
        offsets, is_whole = frame_offsets(heap, words, 0)
        problem = self._broken_link if chunk is self._chunks[-1] else ""
        if not is_whole:
            at = offsets[-1] + _frame_size(heap, words, offsets[-1]) if offsets else 0
            problem = f"no frame at {chunk.sp + WORD * at:#x}"
        return Run(chunk.sp, words, offsets, bottom, problem)

    def runs(self) -> Iterator[Run]:
        """Yield the frames of each chunk, from the top as far as the first damage."""
        return iter((self._whole,)) if self._whole else self._each_run()

    def _each_run(self) -> Iterator[Run]:
        for number in self._numbers():
            run = self._run(number)
            yield run
            if run.problem:
                return

    def floors_from(self, slot: int) -> Iterator[int]:
        """Yield the bytes beneath the chunk that holds a slot, and beneath each older one."""
        is_found = False
        for number in self._numbers():
            is_found = is_found or self._chunks[number].sp <= slot < self._chunks[number].end
            if is_found:
                yield self._beneath[number]

    def runs_upwards(self, floor: int = 0) -> Iterator[Run]:
        """Yield the frames of the chunk with `floor` bytes beneath it, and of each newer one."""
        last = next((number for number in self._numbers() if self._beneath[number] <= floor), 0)
        return map(self._run, range(last, -1, -1) if self._beneath[last] == floor else ())

    def frames(self) -> Iterator[tuple[int, InfoTable]]:
        """Yield the address and table of every frame, from the top."""
        table_at, memory = self._heap.tables.table, self._heap.memory
        for sp, words, offsets, _, _ in self.runs():
            for offset in offsets:
                if table := table_at(memory, words[offset]):
                    yield sp + WORD * offset, table


def frames_from(heap: Heap, slot: int) -> Iterator[tuple[int, InfoTable]]:
    """Yield the address and table of each frame from `slot` down, without reading whole chunks."""
    chunks = set()
    while (table := heap.tables.table(heap.memory, heap.memory.word(slot))) is not None:
        if table.type == ClosureType.STOP_FRAME or slot in chunks:
            return
        if table.type == ClosureType.UNDERFLOW_FRAME:
            chunks.add(slot)
            slot = read_chunk(heap, heap.memory.word(slot + WORD)).sp
        elif size := _frame_size(heap, heap.memory.words(slot, 2), 0):
            yield slot, table
            slot += WORD * size
        else:
            return


def pointer_slots(heap: Heap, frame: int, table: InfoTable) -> list[int]:
    """Return the addresses of a frame's live pointers. RET_FUN and RET_BCO give none."""
    if table.type in (ClosureType.RET_FUN, ClosureType.RET_BCO, *_LAST_FRAMES):
        return []
    size, raw = frame_bitmap(heap.memory, table)
    return [frame + WORD * (1 + number) for number in range(size) if not raw >> number & 1]


def saved_stack(heap: Heap, thread: int) -> Stack:
    """Return the stack of a thread that is not running."""
    top = top_chunk(heap, thread)
    return Stack(heap, top, top.sp)

"""Reads the words that a running program may still use: in its roots, in one object, or in all.

All of this is conservative. No word that matters is missed, but any may be stale, or a number.
Each function raises BadDataError if it cannot promise that.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from itertools import chain, compress

from gdb_ext.binary.elf import SHF_ALLOC, SHF_WRITE
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.blocks import descriptor_of
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import (
    BLOCK,
    DESCRIPTOR,
    FIRST_BLOCK,
    MEGABLOCK,
    THUNKS,
    WORD,
    ClosureType,
)
from gdb_ext.haskell.rts.thread_list import generations
from gdb_ext.haskell.values.closure import ARRAYS, SMALL_ARRAYS
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Mapping, Program
from gdb_ext.model.memory import Memory

# A block's descriptor: free, gen, flags and blocks. From rts/storage/Block.h.
_DESCRIPTOR = struct.Struct("<8xq16xQ6xHI12x")
_FREE = -1
_LARGE = 2  # BF_LARGE.
_BLOCKS = MEGABLOCK // BLOCK
# These sizes in words cover the structures of every series: Capability and generation.
_CAPABILITY_WORDS, _GENERATION_WORDS = 170, 48
_CHUNK_WORDS = 2 + 4 * layout.TRANSACTION_CHUNK_ENTRIES
_SPILL_AREA = 0x4000  # RESERVED_C_STACK_BYTES in rts/Constants.h.
_SLACK = 256  # Bytes. Covers an array that is allocated inline, and the start of the spill area.
_PIECE = 1 << 18  # Bytes that are read at once.
_MAX_CAPABILITIES = 4096
_MAX_STABLE_POINTERS = 1 << 20
_UNREAD_SHARE = 16  # Memory that is not searched takes this part of the time, for its descriptors.


def _variable(program: Program, memory: Memory, name: str, size: int = WORD) -> int:
    return memory.unsigned(program.symbol(name), size)  # The read fails if there is no symbol.


def heap_space(program: Program, memory: Memory) -> range:
    """Return the addresses that the heap has used so far. From rts/sm/MBlock.c."""
    start = _variable(program, memory, "mblock_address_space")
    return range(start, _variable(program, memory, "mblock_high_watermark"))


def _words(memory: Memory, start: int, end: int) -> Sequence[int]:
    return memory.words(start, (end - start) // WORD)


def running_words(stopped: StoppedThread) -> set[int]:
    """Return what the running code holds: in registers, on its stacks, or in unfinished objects."""
    memory, arch, stg = stopped.memory, stopped.unwinder.arch, stopped.unwinder.stg
    registers = memory.registers()
    if not stopped.thread or stopped.is_in_c or stg.hp not in registers:
        raise BadDataError("no Haskell code is running")
    # A procedure stores words before it moves Sp, and each takes half as many bytes of its code.
    place = stopped.unwinder.program.place(stopped.pc)
    margin = stack.MAX_CHUNK_WORDS * WORD
    if place and place.origin == Origin.SOURCE:
        margin = (2 * (place.end - place.entry) + _SLACK) // WORD * WORD
    words = {word for name, word in registers.items() if name not in (arch.pc, stg.sp, stg.hp)}
    c_stack, hp = registers[arch.sp], registers[stg.hp]
    words.update(_words(memory, c_stack, c_stack + min(margin, _SPILL_AREA)))
    chunk = stack.top_chunk(stopped.heap, stopped.thread)
    words.update(_words(memory, max(chunk.start, stopped.sp - margin), chunk.end))
    group = hp - hp % BLOCK  # Only the first block of a group has a count.
    while group % MEGABLOCK and not memory.unsigned(descriptor_of(group) + layout.BLOCK_COUNT, 4):
        group -= BLOCK
    words.update(_words(memory, min(max(group, hp - margin), hp), hp + WORD))
    return words


def runtime_words(stopped: StoppedThread) -> set[int]:
    """Return the words of the runtime's structures, which list the threads and other roots."""
    program, memory = stopped.unwinder.program, stopped.memory
    words: set[int] = set()
    for capability in _capabilities(stopped):
        words.update(memory.words(capability, _CAPABILITY_WORDS))
    for generation in generations(program, memory):
        words.update(memory.words(generation, _GENERATION_WORDS))
    stable_pointers = _variable(program, memory, "SPT_size", 4)
    if stable_pointers > _MAX_STABLE_POINTERS:
        raise BadDataError("there are too many stable pointers")
    words.update(memory.words(_variable(program, memory, "stable_ptr_table"), stable_pointers))
    return words


def _capabilities(stopped: StoppedThread) -> Sequence[int]:
    program, memory = stopped.unwinder.program, stopped.memory
    ours = stopped.registers[stopped.unwinder.stg.base] - layout.CAPABILITY_REGISTERS
    count = min(_variable(program, memory, "n_capabilities", 4), _MAX_CAPABILITIES)
    if count == 1:
        return [ours]
    # rts/Capability.c has an array of pointers, or in older series a pointer to one.
    variable = program.symbol_extent("capabilities")
    array = variable.start if len(variable) > WORD else memory.word(variable.start)
    capabilities = memory.words(array, count)
    if [at for at in capabilities if memory.word(at + layout.CAPABILITY_RUNNING_TASK)] != [ours]:
        raise BadDataError("another capability is running, and has roots of its own")
    return capabilities


def static_pointers(memory: Memory, file: Mapping, space: range) -> Iterator[tuple[int, int]]:
    """Yield each pointer from a file's variables into the heap.

    With it comes the word that has the original code, if the variable is a top-level thunk.
    """
    saved_code = layout.STATIC_SAVED_INFO // WORD
    for section in file.image.elf.all_sections:
        if section.flags & SHF_WRITE and section.flags & SHF_ALLOC and not section.address % WORD:
            data = memory.read(section.address + file.bias, section.size // WORD * WORD)
            words, selected = memoryview(data).cast("Q"), may_be_within(data, space)
            number = -1
            while (number := selected.find(1, number + 1)) >= 0:
                is_whole = number + saved_code < len(words)
                yield words[number], words[number + saved_code] if is_whole else 0


def object_words(heap: Heap, address: int) -> range:
    """Return the addresses of those words of an object that may hold an address."""
    table = heap.tables.table(heap.memory, heap.memory.word(address))
    if table is None:
        raise BadDataError(f"no heap object at {address:#x}")
    if table.type == ClosureType.STACK:
        chunk = stack.read_chunk(heap, address)
        return range(chunk.sp, chunk.end, WORD)
    first, count = _slots(heap, address, table)
    start = address + heap.header + WORD * first
    return range(start, start + WORD * min(count, stack.MAX_CHUNK_WORDS), WORD)


def _slots(heap: Heap, address: int, table: InfoTable) -> tuple[int, int]:
    """Return the first slot that may hold an address, and their number. See Closures.h."""
    kind = table.type
    if kind == ClosureType.FUN_STATIC:  # Its fields are for the collector: they repeat its code's.
        return 0, 0
    if kind < ClosureType.FUN_STATIC:
        return 0, table.pointers + table.raw_words
    if kind in THUNKS:
        return 1, table.pointers + table.raw_words
    if kind == ClosureType.THUNK_SELECTOR:
        return 1, 1
    if kind in (ClosureType.BLACKHOLE, ClosureType.IND, ClosureType.IND_STATIC):
        return 0, 1
    if kind == ClosureType.PAP:
        return 1, 1 + (heap.slot(address, 0) >> 32)
    if kind == ClosureType.AP:
        return 2, 1 + (heap.slot(address, 1) >> 32)
    if kind == ClosureType.AP_STACK:
        return 2, 1 + heap.slot(address, 1)
    if kind == ClosureType.CONTINUATION:
        return 3, heap.slot(address, 2)
    if kind in ARRAYS:
        return 2, heap.slot(address, 0)
    if kind in SMALL_ARRAYS:
        return 1, heap.slot(address, 0)
    if kind == ClosureType.TSO:
        return 0, (heap.layout.cost_stack - layout.ALLOCATION_BEFORE_COST_STACK) // WORD
    if kind == ClosureType.TREC_CHUNK:
        return 0, _CHUNK_WORDS
    if kind in (ClosureType.ARR_WORDS, ClosureType.COMPACT_NFDATA) or kind in layout.FRAMES:
        return 0, 0
    return 0, table.pointers + table.raw_words


class HeapScanner:
    """Finds the words of the whole heap, dead or alive, that lie in a range."""

    def __init__(self, program: Program, wanted: range, most_bytes: int) -> None:
        self._program = program
        self._wanted = wanted
        self._most_bytes = most_bytes
        # What the last scan found in each piece, by its hash. Old objects seldom change.
        self._pieces: dict[int, list[int]] = {}

    def scan(self, heap: Heap) -> set[int]:
        pieces = {}
        for part in self._parts(heap):
            for start in part[::_PIECE]:
                data = heap.memory.read(start, min(_PIECE, part.stop - start))
                words = self._pieces.get(hash(data))
                pieces[hash(data)] = self._wanted_in(data) if words is None else words
        self._pieces = pieces
        return set(chain.from_iterable(pieces.values()))

    def _wanted_in(self, data: bytes) -> list[int]:
        selected = may_be_within(data, self._wanted)
        if 1 not in selected:
            return []
        candidates = set(compress(memoryview(data).cast("Q"), selected))
        return [word for word in candidates if word in self._wanted]

    def _parts(self, heap: Heap) -> list[range]:
        """Return the memory that may hold closures."""
        program, memory = self._program, heap.memory
        space, known = heap_space(program, memory), set(generations(program, memory))
        parts: list[range] = []
        cost = len(space) // _UNREAD_SHARE
        for group, generation, flags in _groups(memory, space):
            if cost > self._most_bytes:
                break
            # Other blocks are the collector's own. Pinned ones hold only bytes.
            if generation not in known or flags & layout.BLOCK_PINNED:
                continue
            if flags & _LARGE and heap.find(group.start, ClosureType.ARR_WORDS):
                continue
            cost += len(group)
            start = parts.pop().start if parts and parts[-1].stop == group.start else group.start
            parts.append(range(start, group.stop))
        if cost > self._most_bytes:
            raise BadDataError("the heap is too large to search")
        return parts


def _groups(memory: Memory, space: range) -> Iterator[tuple[range, int, int]]:
    """Yield each group of blocks in use: its addresses, its generation and its flags."""
    megablock = space.start
    while megablock < space.stop:
        descriptors = memory.read(megablock, _BLOCKS * DESCRIPTOR)
        number, end = FIRST_BLOCK, megablock + MEGABLOCK
        # Memory that was given back holds zeros, or whatever a large object left there.
        (first,) = struct.unpack_from("<Q", descriptors, FIRST_BLOCK * DESCRIPTOR)
        while number < _BLOCKS and first == megablock + FIRST_BLOCK * BLOCK:
            free, generation, flags, count = _DESCRIPTOR.unpack_from(
                descriptors, number * DESCRIPTOR
            )
            start = megablock + number * BLOCK
            if not count and number > FIRST_BLOCK:
                raise BadDataError(f"no group of blocks at {start:#x}")
            if free != _FREE and count:
                end = max(end, start + count * BLOCK)
                if end > space.stop:
                    raise BadDataError(f"the group of blocks at {start:#x} is too long")
                yield range(start, start + count * BLOCK), generation, flags
            number += count or _BLOCKS
        megablock = -(-end // MEGABLOCK) * MEGABLOCK


def may_be_within(data: bytes, wanted: range) -> bytes:
    """Return a byte for each word: 1 if it may be in a range, as two of its bytes tell."""
    mask = -1
    for byte in (2, 4):
        first, last = wanted.start >> 8 * byte, wanted.stop >> 8 * byte
        count = min(last - first + 1, 256)
        table = b"\1" * count + bytes(256 - count)
        table = table[-first % 256 :] + table[: -first % 256]
        mask &= int.from_bytes(data[byte::WORD].translate(table), "little")
    return mask.to_bytes(len(data) // WORD, "little")

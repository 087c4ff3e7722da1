"""A copy of a process's memory in one flat array of words, with its heap first."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gdb_ext.arch.architecture import MIN_PAGE_SIZE
from gdb_ext.binary.elf import SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE
from gdb_ext.errors import MemoryFaultError
from gdb_ext.heap.engines import Array, Engine
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory

WORD = 8
_SHT_PROGBITS = 1
_PIECE = 1 << 18  # Bytes that are copied at once, so that they stay in the processor's cache.
_PADDING = 8  # Words round each segment, so that a routine may look a little past an object.
# Copies the memory at some addresses into buffers. What cannot be read is left as it is.
Filler = Callable[[Sequence[tuple[int, Array]]], None]


class Space(NamedTuple):
    words: Array
    segments: Array  # Sorted fours: start, end, the index of the first word, whether it is code.
    heap_start: int
    heap_words: int


def locate(space: Space, address: int, wants_code: int) -> int:
    """Return the index of the word at an address, or -1. Array routines call this too."""
    if 0 <= address - space.heap_start < space.heap_words * 8:
        return -1 if wants_code else (address - space.heap_start) >> 3
    segments = space.segments
    low, high = 0, len(segments) >> 2
    while low < high:
        middle = (low + high) >> 1
        if address < segments[4 * middle]:
            high = middle
        elif address >= segments[4 * middle + 1]:
            low = middle + 1
        elif wants_code and not segments[4 * middle + 3]:
            return -1
        else:
            return segments[4 * middle + 2] + ((address - segments[4 * middle]) >> 3)
    return -1


class HeapSnapshot:
    """Has the heap, and the files of the program's language. `outside` reads all else."""

    def __init__(self, engine: Engine, program: Program, heap: range, outside: Memory) -> None:
        self.heap = heap
        self.outside = outside
        self.memory = Memory(self._read)
        self.variable: list[range] = []  # The files' writable sections.
        rows, constants, size = [], [], len(heap) // WORD + _PADDING
        for image, _, bias in program.indexed():
            sections = [
                section
                for section in image.elf.all_sections
                if section.flags & SHF_ALLOC and section.address
            ]
            # All of a file is one segment, so that a small object may lie across two sections.
            start = (image.extent.start + bias) // MIN_PAGE_SIZE * MIN_PAGE_SIZE
            end = image.extent.stop + bias + -(image.extent.stop + bias) % WORD
            code = [section for section in sections if section.flags & SHF_EXECINSTR]
            code_end = max(
                (section.address + section.size + bias for section in code), default=start
            )
            code_end += -code_end % WORD
            rows += [
                (start, code_end, size, 1),
                (code_end, end, size + (code_end - start) // WORD, 0),
            ]
            size += (end - start) // WORD + _PADDING
            for section in sections:
                if section.flags & SHF_WRITE:
                    self.variable.append(
                        range(section.address + bias, section.address + bias + section.size)
                    )
                elif section.type == _SHT_PROGBITS:  # The loader's tables may be half of a file.
                    constants.append((section.address + bias, image.elf, section))
        self._rows = sorted([(heap.start, heap.stop, 0, 0), *rows])
        self._starts = [row[0] for row in self._rows]
        flat = engine.filled("q", (number for row in sorted(rows) for number in row))
        self.space = Space(engine.array("q", size), flat, heap.start, len(heap) // WORD)
        self._bytes = self.space.words.cast("B")
        for address, elf, section in constants:
            target = self.buffer(range(address, address + section.size))
            for at in range(0, len(target), _PIECE):
                data = elf.read_file(section.offset + at, min(len(target) - at, _PIECE))
                target[at : at + len(data)] = data

    def buffer(self, addresses: range) -> Array:
        """Return the bytes for some addresses, as far as the end of their file or of the heap."""
        number = bisect_right(self._starts, addresses.start) - 1
        start, end, first, is_code = self._rows[number]
        end = self._rows[number + 1][1] if is_code else end
        if number < 0 or addresses.start >= end:
            return self._bytes[:0]
        at = WORD * first + addresses.start - start
        return self._bytes[at : at + min(addresses.stop, end) - addresses.start]

    def touch(self, parts: Iterable[range]) -> None:
        """Have the kernel supply the pages now, so that a paused process need not wait for that."""
        for part in parts:
            pages = self.buffer(part)[::MIN_PAGE_SIZE]
            pages[:] = bytes(len(pages))

    def fill(self, used: Iterable[range], filler: Filler) -> None:
        filler([(part.start, self.buffer(part)) for part in (*used, *self.variable)])
        self.memory.forget()

    def address_of(self, index: int) -> int:
        start, _, first, _ = max(
            (row for row in self._rows if row[2] <= index), key=lambda row: row[2]
        )
        return start + WORD * (index - first)

    def _read(self, address: int, size: int) -> bytes:
        data = self.buffer(range(address, address + size))
        if len(data) == size:
            return bytes(data)
        if data:
            raise MemoryFaultError(address + len(data))
        return self.outside.read(address, size)


def filler_from(memory: Memory) -> Filler:
    """Return a filler that reads a memory, and skips the pages that it lacks."""

    def fill(parts: Sequence[tuple[int, Array]]) -> None:
        for address, buffer in parts:
            _fill(memory, address, buffer)

    return fill


def _fill(memory: Memory, address: int, buffer: Array) -> None:
    step = min(len(buffer), 1 << 22)
    for at in range(0, len(buffer), step or 1):
        part = buffer[at : at + step]
        try:
            part[:] = memory.read(address + at, len(part))
        except MemoryFaultError:
            if len(part) > MIN_PAGE_SIZE:
                half = -(-len(part) // 2 // MIN_PAGE_SIZE) * MIN_PAGE_SIZE
                _fill(memory, address + at, part[:half])
                _fill(memory, address + at + half, part[half:])

"""Which of the user's code can run next, so that a step need not trap every line.

A library cannot name the user's code. It gets there only by an address that it is given: in a
closure, or in a frame. So a procedure can start only if something holds its address, or if a
procedure that has started refers to it, directly or through static closures.

Each such procedure has a trap at its entry. Once a thread gets there the procedure is *open*: its
lines have traps, and so have the entries that it refers to. That holds for whatever runs in
between, be it a library, the collector, a handler or another thread.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from itertools import takewhile

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import DwarfScanner
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.index_schema import haskell_files
from gdb_ext.haskell.names.demangle import parse_symbol
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import TAG_MASK
from gdb_ext.haskell.rts.stack import top_chunk
from gdb_ext.haskell.stepping import held_words as held
from gdb_ext.haskell.stepping.c_callees import is_c_code
from gdb_ext.index.part import PartRoutine
from gdb_ext.index.reader import Index
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Mapping
from gdb_ext.model.memory import Memory

# About this much of the heap can be searched in the time that gdb takes to trap one line.
_BYTES_PER_LINE = 8000
_MIN_BYTES = 8 << 20
# Tracing gives up after about 2,000 small objects, by when a whole nursery could have been read.
_MAX_TRACED_WORDS, _WORDS_PER_OBJECT = 50_000, 20
_SEARCHES_BEFORE_TRACING_AGAIN = 8
_MAX_FIELDS = 1 << 16


class ReachFinder:
    """Searches one executable's process, and keeps what holds from one search to the next."""

    def __init__(self, unwinder: HaskellUnwinder, scanner: DwarfScanner, file: Mapping) -> None:
        image, self.bias = self._file = file
        assert image.index is not None
        self.index = index = image.index
        self.unwinder = unwinder
        self.extent = range(image.extent.start + self.bias, image.extent.stop + self.bias)
        first, last = next(index.routines_after(0)), _last_own_routine(index)
        self.own_code = range(first.start + self.bias, _limit_of(index, last) + self.bias)
        self.library_code: set[int] = set()  # Addresses that are known to lead nowhere.
        self._scanner = scanner
        self._mentions: dict[int, list[tuple[int, bool]]] = {}
        stops = sum(entry.stop_count for entry in index.part_entries)
        most_bytes = max(_MIN_BYTES, _BYTES_PER_LINE * stops)
        self._whole_heap = held.HeapScanner(unwinder.program, self.extent, most_bytes)
        self._searches_to_trace = 0

    @classmethod
    def create(cls, unwinder: HaskellUnwinder) -> ReachFinder | None:
        """Return None for a program in which a library may name code with lines."""
        program, scanner = unwinder.program, unwinder.backend.dwarf_scanner
        files = [Mapping(image, bias) for image, _, bias in haskell_files(program)]
        if scanner is None or len(files) != 1 or program.steps_into_libraries:
            return None
        return cls(unwinder, scanner, files[0])

    def search(self, memory: Memory, registers: Registers) -> ReachableCode | None:
        """Return the code that can run from a stop on; None if that cannot be told cheaply."""
        stopped = StoppedThread(self.unwinder, memory, registers)
        try:
            roots = held.running_words(stopped) | held.runtime_words(stopped)
            return self._traced(stopped, roots) or self._scanned(stopped, roots)
        except BadDataError:
            return None

    def _traced(self, stopped: StoppedThread, roots: set[int]) -> ReachableCode | None:
        """Trace the heap from its roots, if little of it is alive. That leaves out all garbage."""
        if self._searches_to_trace:
            self._searches_to_trace -= 1
            return None
        memory, reach = stopped.memory, ReachableCode(self, is_traced=True)
        space = held.heap_space(self.unwinder.program, memory)
        # The user's own top-level values wait until something refers to them.
        statics = held.static_pointers(memory, self._file, space)
        words = [*roots, *(pointer for pointer, code in statics if code not in self.own_code)]
        running_chunk = top_chunk(stopped.heap, stopped.thread).address  # Its saved Sp is stale.
        if reach.add(memory, words, {running_chunk}) and reach.enter(memory, stopped.pc):
            return reach
        self._searches_to_trace = _SEARCHES_BEFORE_TRACING_AGAIN
        return None

    def _scanned(self, stopped: StoppedThread, roots: set[int]) -> ReachableCode:
        reach = ReachableCode(self, is_traced=False)
        reach.add(stopped.memory, roots | self._whole_heap.scan(stopped.heap), set())
        reach.enter(stopped.memory, stopped.pc)
        return reach

    def mentions(self, memory: Memory, start: int, end: int) -> list[int]:
        """Return the addresses that some code names, and those that it loads from the file."""
        if start not in self._mentions:
            found = self._scanner.mentions(memory.read(start, end - start), start, self.extent)
            self._mentions[start] = list(set(found))
        words = [address for address, _ in self._mentions[start]]
        for address, is_loaded in self._mentions[start]:
            if is_loaded:
                with contextlib.suppress(BadDataError):
                    words.append(memory.word(address))
        return words


class ReachableCode:
    """The open procedures, and those that can start. `Reach` in model/stepping.py has the rules."""

    def __init__(self, finder: ReachFinder, is_traced: bool) -> None:
        self.addresses: set[int] = set()
        self.c_functions: set[int] = set()
        self._finder = finder
        self._program = finder.unwinder.program
        self._index, self._bias = finder.index, finder.bias
        self._is_traced = is_traced  # If not, all that the heap held has been added.
        self._open: set[PartRoutine] = set()
        self._seen = set(finder.library_code)  # Addresses in the file.

    def enter(self, memory: Memory, pc: int) -> bool:
        if pc not in self._finder.own_code:
            return True
        return self.add(memory, self._opened(memory, self._routine_at(pc)), set())

    def add(self, memory: Memory, words: Iterable[int], traced: set[int]) -> bool:
        """Follow words that may be addresses. Return False if they lead to too many objects.

        `traced` has the objects not to follow. It does not outlast a stop, as objects move.
        """
        pending = list(words)
        if not pending:
            return True
        heap, extent, seen = self._finder.unwinder.heap(memory), self._finder.extent, self._seen
        space = held.heap_space(self._program, memory) if self._is_traced else range(0)
        words_left = _MAX_TRACED_WORDS
        while pending:
            word = pending.pop()
            if word in extent:
                if word not in seen:
                    seen.add(word)
                    pending += self._follow_static(heap, word)
            elif word in space and (address := word & ~TAG_MASK) not in traced:
                traced.add(address)
                try:
                    fields = held.object_words(heap, address)
                    words_left -= len(fields) + _WORDS_PER_OBJECT
                    if words_left < 0:
                        return False
                    pending += memory.words(fields.start, len(fields))
                except BadDataError:  # The word was stale, or a number.
                    continue
                pending.append(memory.word(address))
        return True

    def _follow_static(self, heap: Heap, address: int) -> Sequence[int]:
        """Take in an address in the file, and return the words that it leads to."""
        memory = heap.memory
        if address in self._finder.own_code:
            return self._follow_own_code(heap, address)
        if is_c_code(self._program, address):
            self.c_functions.add(address)
            return ()
        if self._index.has_routine_at(address - self._bias):
            self._finder.library_code.add(address)
            return ()
        closure = address & ~TAG_MASK
        try:
            fields = held.object_words(heap, closure)
            count = min(len(fields), _MAX_FIELDS)
            return [memory.word(closure), *memory.words(fields.start, count)]
        except BadDataError:  # It is other data.
            return ()

    def _follow_own_code(self, heap: Heap, address: int) -> Sequence[int]:
        routine = self._routine_at(address)
        is_between = address >= routine.end + self._bias
        may_be_c = is_between or routine.origin == Origin.FOREIGN
        if may_be_c and is_c_code(self._program, address):
            self.c_functions.add(address)
        if routine in self._open:
            return ()
        if routine.origin != Origin.SOURCE:
            return self._opened(heap.memory, routine)
        if address == routine.entry + self._bias:
            self.addresses.add(address)
        elif heap.tables.table(heap.memory, address):
            # This is a return address, or a number that looks like one, where no trap is safe.
            return self._opened(heap.memory, routine)
        return ()

    def _routine_at(self, address: int) -> PartRoutine:
        """Return the routine at an address in the user's code, or the one before it."""
        return next(self._index.routines_back_from(address - self._bias))

    def _opened(self, memory: Memory, routine: PartRoutine) -> list[int]:
        """Open a routine, and return the addresses that it refers to."""
        if routine in self._open:
            return []
        index, bias, opened = self._index, self._bias, [routine]

        def lacks_debug_data(other: PartRoutine) -> bool:
            return other.origin != Origin.SOURCE and other.start + bias in self._finder.own_code

        # Without debug data the bounds of procedures are unknown, so all that adjoins is opened.
        if routine.origin != Origin.SOURCE:
            opened = list(takewhile(lacks_debug_data, index.routines_back_from(routine.start)))[
                ::-1
            ]
            opened += takewhile(lacks_debug_data, index.routines_after(routine.start))
        self._open.update(opened)
        start, end = opened[0].start, _limit_of(index, opened[-1])
        self.addresses.discard(routine.entry + bias)
        for part in {routine.part for routine in opened}:
            for stop in part.stops_between(start, end):
                if part.stop_purposes[stop] & self._program.step_purposes:
                    self.addresses.add(part.stop_addresses[stop] + bias)
        return self._finder.mentions(memory, start + bias, end + bias)


def _limit_of(index: Index, routine: PartRoutine) -> int:
    """Return where the next routine starts, or else where this one ends."""
    return next((following.start for following in index.routines_after(routine.start)), routine.end)


def _last_own_routine(index: Index) -> PartRoutine:
    """Return the last routine that may name code with lines.

    GHC links each package before those that it depends on.
    """
    end = max((entry.end for entry in index.part_entries if entry.has_lines), default=0)
    own = (
        routine for routine in index.routines_back_from(end - 1) if routine.origin == Origin.SOURCE
    )
    last = next(own, None) or next(index.routines_after(0))
    symbols = (parse_symbol(before.symbol) for before in index.routines_back_from(last.start))
    package = next((symbol.package for symbol in symbols if symbol), "")
    for routine in index.routines_after(last.start):
        symbol = parse_symbol(routine.symbol)
        if routine.origin >= Origin.PROGRAM or (symbol and symbol.package == package):
            last = routine
        elif symbol:
            break
    return last

"""Tells whether a top-level thunk's value is still there.

The collector frees the value of a thunk that nothing can reach, but the thunk still points at it. A
major collection marks the thunks that it keeps, with a flag that alternates, so after the second
collection an old mark looks like a new one. From then on the only proof is a path from a root.
See Note [STATIC_LINK fields] in rts/sm/Storage.h.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import haskell_files, site_row
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable, function_arguments
from gdb_ext.haskell.rts.layout import (
    FRAMES,
    FUNCTIONS,
    TAG_MASK,
    THUNKS,
    WORD,
    ClosureType,
    has_way,
)
from gdb_ext.haskell.rts.thread_list import all_threads, generations, has_finished
from gdb_ext.haskell.values.closure import (
    MAX_FIELDS,
)
from gdb_ext.haskell.values.pointer_fields import pointer_fields
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Program

_MARK_BITS = 3  # STATIC_BITS. A thunk with both of them set is kept for ever.
_MAX_OBJECTS, _MAX_FRAMES = 100_000, 20_000
# The static objects that were found alive, by the number of major collections until then.
Survivors = dict[int, set[int]]


def original_code(heap: Heap, closure: int) -> int:
    """Return the code that an evaluated top-level thunk had; zero for any other object."""
    if not heap.find(closure, ClosureType.IND_STATIC):
        return 0
    table = heap.tables.table(heap.memory, heap.field(closure, layout.STATIC_SAVED_INFO))
    return table.address if table and table.type == ClosureType.THUNK_STATIC else 0


class Liveness:
    """Valid for one stop of the process. Each question resumes the same search from the roots."""

    def __init__(self, program: Program, heap: Heap, survivors: Survivors) -> None:
        self._program = program
        self._heap = heap
        self._survivors = survivors

    def is_alive(self, thunk: int) -> bool:
        """Return whether a top-level thunk is known to have outlasted every collection."""
        mark = self._mark(thunk)
        if self.is_plainly_alive(thunk):
            return True
        if mark and self._current_mark not in (0, mark):
            return False  # An earlier collection kept it, and the last one did not.
        if self.collections not in self._survivors:
            self._survivors.clear()
        alive = self._survivors.setdefault(self.collections, set())
        while thunk not in alive and (reached := next(self._reachable, 0)):
            alive.add(reached)
        return thunk in alive

    def is_plainly_alive(self, thunk: int) -> bool:
        """Return whether a thunk's mark is proof enough, so that it takes no search."""
        return self.has_mark(thunk) and (self.collections <= 2 or self._mark(thunk) == _MARK_BITS)

    @property
    def found_alive(self) -> set[int]:
        """The static objects that searches have reached since the last major collection."""
        return self._survivors.get(self.collections, set())

    def has_mark(self, thunk: int) -> bool:
        """Return whether a thunk seems to have been kept. This is cheap, but it is no proof."""
        kept = (_MARK_BITS, self._current_mark or _MARK_BITS)
        return not self.collections or self._mark(thunk) in kept

    @cached_property
    def _current_mark(self) -> int:
        """The last collection's flag. Zero if the runtime is stripped, or a shared library."""
        flag = self._program.symbol("static_flag")
        return self._heap.memory.unsigned(flag, 4) if flag else 0

    def _mark(self, thunk: int) -> int:
        return self._heap.field(thunk, layout.STATIC_LINK) & _MARK_BITS

    @cached_property
    def collections(self) -> int:
        """The number of major collections that may have left a pointer to a freed value."""
        if any(has_way(facts, "debug") for _, facts, _ in haskell_files(self._program)):
            return 0  # This runtime overwrites the thunks whose values it frees.
        try:
            *_, oldest = generations(self._program, self._heap.memory)
        except InspectError:
            return 0  # The runtime has not started.
        return self._heap.memory.unsigned(oldest + layout.GENERATION_COLLECTIONS, 4)

    @cached_property
    def _reachable(self) -> Iterator[int]:
        return self._search()

    def _search(self) -> Iterator[int]:
        """Yield the static objects that the roots lead to. The search follows those first."""
        pending, seen = deque(self._roots()), set[int]()
        while pending and len(seen) < _MAX_OBJECTS:
            try:
                address, table = self._heap.closure(pending.popleft())
                if address in seen:
                    continue
                seen.add(address)
                if self._program.mapping_at(address):
                    yield address
                for pointer in (*self._fields(address, table), *_static_references(table)):
                    if self._program.mapping_at(pointer):
                        pending.appendleft(pointer)
                    else:
                        pending.append(pointer)
            except BadDataError:
                continue

    def _roots(self) -> Iterator[int]:
        program, memory = self._program, self._heap.memory
        with contextlib.suppress(InspectError):
            yield from self._held_by_running_code()
        with contextlib.suppress(InspectError):
            for frame, table in islice(self._frames(), _MAX_FRAMES):
                yield from _static_references(table)
                if table.type == ClosureType.RET_FUN:
                    yield memory.word(frame + 2 * WORD)
                yield from map(memory.word, stack.pointer_slots(self._heap, frame, table))
        stable, size = program.symbol("stable_ptr_table"), program.symbol("SPT_size")
        with contextlib.suppress(BadDataError):
            if stable and size:
                count = min(memory.unsigned(size, 4), MAX_FIELDS)
                yield from memory.words(memory.word(stable), count)

    def _held_by_running_code(self) -> Iterator[int]:
        memory = self._heap.memory
        registers = memory.registers()
        pc, backend = registers.get(self._program.arch.pc, 0), backend_for(self._program.arch)
        place = self._program.place(pc)
        if place is None:
            return
        # These registers do not outlast a collection, so whatever they hold was alive after it.
        stg, alignment = backend.registers, backend.code_alignment
        yield from (registers.get(name, 0) for name in (stg.r1, *stg.arguments))
        if place.origin == Origin.RUNTIME or site_row(place, pc) is not None:
            return
        entry = self._heap.tables.table(memory, place.entry)
        for address in range(place.entry + alignment, pc + 1, alignment):
            table = self._heap.tables.table(memory, address)
            if table and table.type in FRAMES:
                # There may have been a collection since the procedure began.
                entry = table if address == pc else None
        if entry:
            yield from _static_references(entry)

    def _frames(self) -> Iterator[tuple[int, InfoTable]]:
        heap = self._heap
        running_sp = heap.memory.registers().get(backend_for(self._program.arch).registers.sp, 0)
        for thread in all_threads(self._program, heap):
            if not has_finished(heap, thread):
                chunk = stack.top_chunk(heap, thread)
                # A stale stack pointer does no harm: it was saved at or after the last collection.
                sp = running_sp if chunk.start <= running_sp < chunk.end else chunk.sp
                first, _ = stack.first_frame(heap, sp, chunk.end, sp)
                yield from stack.frames_from(heap, first)

    def _fields(self, address: int, table: InfoTable) -> Sequence[int]:
        """Return an object's pointers, or some of them."""
        if table.type == ClosureType.PAP:
            return self._applied(address)
        heap = self._heap
        first, count = pointer_fields(heap, address, table)
        return heap.memory.words(address + heap.header + WORD * first, min(count, MAX_FIELDS))

    def _applied(self, application: int) -> list[int]:
        """Return the function and the pointer arguments of a partial application."""
        heap = self._heap
        count = min(heap.slot(application, 0) >> 32, MAX_FIELDS)
        function, *arguments = heap.memory.words(application + heap.header + WORD, count + 1)
        _, table = heap.closure(function)
        if table.type not in FUNCTIONS:
            return []
        raw = function_arguments(heap.memory.unsigned, table.address, heap.header)[0].raw
        return [function, *(word for slot, word in enumerate(arguments) if not raw >> slot & 1)]


def _static_references(table: InfoTable) -> list[int]:
    """Return some code's static reference table, which lists the top-level thunks that it uses."""
    has_code = table.type in FUNCTIONS or table.type in THUNKS or table.type in FRAMES
    if not has_code or not table.tag:
        return []
    offset = table.tag - (table.tag >> 31 << 32)
    return [(table.address + offset) & ~TAG_MASK]

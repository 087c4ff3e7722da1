"""Finds the class dictionaries that the program's functions hold in each sample.

Code that knows which instance it uses refers to it by address. So a dictionary in a function's
stack frame, or among the free variables of one of its closures, reached it at run time.
"""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import frame_bitmap
from gdb_ext.haskell.rts.layout import FUNCTIONS, TAG_MASK, THUNKS, ClosureType
from gdb_ext.haskell.rts.stack import Run
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.probes import procedure_of
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Program

_FRAMES_EXAMINED, _FIELDS_EXAMINED = 6, 12


class DictionaryWatch:
    def __init__(self, program: Program) -> None:
        # For each function, in how many samples it was seen with each dictionary.
        self.sightings: dict[str, Counter[str]] = defaultdict(Counter)
        self._program = program
        stg = backend_for(program.arch).registers
        # These registers may be stale. They only lead to closures, whose code names their owner.
        self._registers = (stg.r1, *stg.arguments[:2])

    def examine(self, inspector: Inspector, registers: Registers, run: Run) -> set[tuple[str, str]]:
        """Return the functions near the top of a stack, each with a dictionary that it holds."""
        seen = set()
        for owner, pointer in set(self._held(inspector, registers, run)):
            with contextlib.suppress(BadDataError):
                # An evaluated thunk may lead to a dictionary that has a symbol, or have one itself.
                addresses = {pointer & ~TAG_MASK, inspector.closure(pointer).address}
                ends = map(inspector.closure, addresses)
                if name := max(map(inspector.dictionary_name, ends), key=len):
                    seen.add((owner, name))
        return seen

    def record(self, seen: set[tuple[str, str]]) -> None:
        for owner, name in seen:
            self.sightings[owner][name] += 1

    def _held(
        self, inspector: Inspector, registers: Registers, run: Run
    ) -> Iterator[tuple[str, int]]:
        """Yield each pointer near the top of the stack, with the user's function that holds it."""
        roots = {registers[name] for name in self._registers if name in registers}
        for offset in run.offsets[:_FRAMES_EXAMINED]:
            pointers = _frame_pointers(inspector.heap, run, offset)
            roots.update(pointers)
            if owner := self._owner(run.words[offset]):
                yield from ((owner, pointer) for pointer in pointers)
        for closure in map(inspector.closure, roots):
            with contextlib.suppress(BadDataError):
                has_code = closure.table.type in FUNCTIONS or closure.table.type in THUNKS
                if has_code and (owner := self._owner(closure.table.address)):
                    for field in closure.fields[:_FIELDS_EXAMINED]:
                        yield owner, field.pointer

    def _owner(self, code: int) -> str:
        """Return the function that some code belongs to; empty unless it is the program's own."""
        place = self._program.place(code)
        place = place and procedure_of(self._program, place)
        return place.name if place and place.origin >= Origin.PROGRAM else ""


def _frame_pointers(heap: Heap, run: Run, offset: int) -> list[int]:
    table = heap.tables.table(heap.memory, run.words[offset])
    if table is None or table.type not in (ClosureType.RET_SMALL, ClosureType.UPDATE_FRAME):
        return []
    size, raw = frame_bitmap(heap.memory, table)
    slots = range(min(size, _FIELDS_EXAMINED))
    return [run.words[offset + 1 + slot] for slot in slots if not raw >> slot & 1]

"""Looks for a variable that a frame lacks, in what is known to belong to the same call.

Three things belong to a call: the closures that its `let` and `where` have made; the rest of the do
block, which waits beneath a statement; and any frame beneath a thunk that has that very thunk under
its name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.readers.debug_fun import POINTER, Captures, VariableLocation
from gdb_ext.haskell.readers.recorded_modules import ModulePlaces
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.info_tables import InfoTable, frame_bitmap
from gdb_ext.haskell.rts.layout import FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.references import held_by
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place
from gdb_ext.model.variables import FrameView

MAX_FRAMES = 64
_MAX_WRAPPERS = 200  # Closures of libraries, in one frame. Each layer of a monad adds a few.
_WRAPPERS = {*FUNCTIONS, *THUNKS, ClosureType.PAP}


class Located(NamedTuple):
    word: int
    location: VariableLocation


_Known = dict[int, Located]  # By the variable's number.


class SameCall:
    def __init__(
        self, inspector: Inspector, place: Place, places: ModulePlaces, frame: FrameView
    ) -> None:
        self._inspector = inspector
        self._heap = inspector.heap
        self._stg = backend_for(place.image.arch).registers
        self._place = place
        self._places = places
        self._frame = frame
        self._own_captures = places.captures.get(place.entry - place.bias)

    def find(self, variable: int) -> Located | None:
        """Return the word of the variable with some number; None if nothing in the call has it."""
        known: _Known = {}
        try:
            for more in self._sources(known):
                known |= more | known  # What was found first wins.
                if variable in known:
                    return known[variable]
        except BadDataError:
            pass
        return None

    def _sources(self, known: _Known) -> Iterator[_Known]:
        """Yield more and more variables. `known` has those yielded so far."""
        place, frame, own_captures = self._place, self._frame, self._own_captures
        if own_captures is None:
            return
        expected = [self._places.numbered_captures[number] for number in own_captures.continuations]
        if frame.address < place.entry:  # The frame is inferred from a closure in its slot.
            slot = frame.slot
            expected.insert(0, own_captures)
        else:
            row = self._places.row_at(frame.address - place.bias, place.entry - place.bias)
            if row is None:
                return
            yield self._with_definitions(self._read(row.locations, frame.register))
            if row.caller_at is None:
                return
            slot = frame.slot + row.caller_at
        for address, table in islice(stack.frames_from(self._heap, slot), MAX_FRAMES):
            if not expected and not own_captures.defines:
                return
            is_first = address == frame.slot
            for captures, seen in self._in_frame(address, table):
                if captures is own_captures and not (is_first and frame.address < place.entry):
                    continue
                if captures in expected and self._agree(known, seen):
                    del expected[: expected.index(captures) + 1]
                    yield seen
                elif self._has_this_thunk(known, seen):
                    yield seen
                elif captures is None or captures.is_continuation:
                    expected.clear()  # All that follows belongs to another call.

    def _in_frame(self, slot: int, table: InfoTable) -> Iterator[tuple[Captures | None, _Known]]:
        """Yield the variables of a frame of user code, or of each closure in a library's frame."""
        place = self._inspector.program.place(table.address)
        if place and place.origin >= Origin.PROGRAM:
            is_same_image = place.image is self._place.image
            at, entry = table.address - place.bias, place.entry - place.bias
            row = self._places.row_at(at - 1, entry) if is_same_image else None
            seen = self._read(row.locations, {self._stg.sp: slot}.get) if row else {}
            yield None, self._with_definitions(seen)
            return
        pending = [self._inspector.closure(pointer) for pointer in self._pointers(slot, table)]
        for closure in islice(pending, _MAX_WRAPPERS):
            try:
                code = self._inspector.program.place(closure.table.address)
            except BadDataError:
                continue
            if captures := self._captures_of(closure):
                yield captures, self._with_definitions(self._captured(closure, captures))
            elif closure.table.type in _WRAPPERS and code and code.origin < Origin.PROGRAM:
                pending += held_by(closure)

    def _pointers(self, slot: int, table: InfoTable) -> list[int]:
        memory, header = self._heap.memory, self._heap.header
        if table.type == ClosureType.UPDATE_FRAME:
            return [memory.word(slot + header)]
        if table.type == ClosureType.RET_FUN:
            return [memory.word(slot + 2 * WORD)]
        if table.type not in (ClosureType.RET_SMALL, ClosureType.RET_BIG):
            return []
        size, raw = frame_bitmap(memory, table)
        return [memory.word(slot + WORD * (1 + n)) for n in range(size) if not raw >> n & 1]

    def _captures_of(self, closure: Closure) -> Captures | None:
        has_code = closure.table.type in FUNCTIONS or closure.table.type in THUNKS
        address = closure.table.address - self._place.bias
        return self._places.captures.get(address) if has_code else None

    def _captured(self, closure: Closure, captures: Captures) -> _Known:
        word = self._heap.memory.word
        captured = {
            location.variable: Located(word(closure.address + (location.offset or 0)), location)
            for location in captures.locations
        }
        for variable in captures.defines:
            captured[variable] = Located(
                closure.address, VariableLocation(variable, POINTER, False, "", None)
            )
        return captured

    def _read(
        self, locations: Iterable[VariableLocation], register: Callable[[str], int | None]
    ) -> _Known:
        known, memory = {}, self._heap.memory
        for location in locations:
            if (word := register(location.register)) is None:
                continue
            if location.offset is not None:
                word += location.offset
                word = word if location.register == self._stg.hp else memory.word(word)
            if location.is_in_thunk and self._heap.closure(word)[1].type not in THUNKS:
                continue
            for offset in location.loads:
                word = memory.word(word + offset)
            known[location.variable] = Located(word, location)
        return known

    def _with_definitions(self, known: _Known) -> _Known:
        """Add what is captured by each variable that is still the closure of its own definition."""
        pending = list(known.items())
        for variable, (word, location) in pending:
            if location.representation == POINTER and self._places.variables[variable].binding:
                closure = self._inspector.closure(word)
                captures = self._captures_of(closure)
                if captures and variable in captures.defines:
                    more = self._captured(closure, captures).items()
                    new = [(number, located) for number, located in more if number not in known]
                    known.update(new)
                    pending += new
        return known

    def _is_same(self, one: Located, other: Located) -> bool:
        if one.location.representation != other.location.representation:
            return True  # A box and a bare number cannot be compared.
        if one.word == other.word or one.location.representation != POINTER:
            return one.word == other.word
        return len({self._inspector.closure(located.word).address for located in (one, other)}) == 1

    def _agree(self, known: _Known, seen: _Known) -> bool:
        return all(
            self._is_same(known[number], seen[number]) for number in known.keys() & seen.keys()
        )

    def _has_this_thunk(self, known: _Known, seen: _Known) -> bool:
        """Each call makes its own thunk, so what has it under its name belongs to that call."""
        for variable in self._own_captures.defines if self._own_captures else ():
            if variable in known and variable in seen and self._agree(known, seen):
                is_boxed = seen[variable].location.representation == POINTER
                return is_boxed and not self._inspector.program.mapping_at(known[variable].word)
        return False

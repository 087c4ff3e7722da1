"""Turns the frames on a Haskell stack into those that the programmer would count.

The runtime's frames are dropped. Where user code left no return address, as in monadic code at -O0,
a frame is inferred from the closure that a library frame holds.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import code_of
from gdb_ext.haskell.frames.mark_frames import MarkedSites, MarkWalk
from gdb_ext.haskell.index_schema import (
    Continuations,
    awaited_action,
    has_probe_runtime,
    is_binding,
    is_continuation,
    parent_of,
    probed_module,
    site_row,
)
from gdb_ext.haskell.names.labels import FRAME_LABELS, is_label, owner_in
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable, frame_bitmap
from gdb_ext.haskell.rts.layout import FUNCTIONS, TAG_MASK, THUNKS, WORD, ClosureType
from gdb_ext.haskell.rts.marks import MARK_SYMBOL
from gdb_ext.haskell.rts.stack import Run
from gdb_ext.index.columns import find_row
from gdb_ext.index.schema import Origin
from gdb_ext.model.frames import Batch, FrameKind, Site
from gdb_ext.model.image import Place, Program

# Library code whose frames wait to run a closure that the user passed in.
_BIND = re.compile(
    r"GHC\.(?:Base|ST|Conc\.Sync)\."
    r"(?:\((?:Monad|Applicative|Functor) (?:IO|ST|STM)\d*\)|(?:bind|then)(?:IO|STM))"
)
_BIND_METHOD = re.compile(r"GHC\.Base\.>>=?$")
_TRANSFORMER = re.compile(r"Control\.Monad\.Trans\.|package (?:transformers|mtl)$")
_APPLICATION = re.compile(r"stg_ap_\d_upd_info")
_MEANINGFUL = (ClosureType.CATCH_FRAME, *range(ClosureType.ATOMICALLY_FRAME, ClosureType.WHITEHOLE))
_ALLOCATED_CODE = {*FUNCTIONS, *THUNKS} - {ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC}
_MAX_WRAPPING = 16  # Each layer of a transformer stack adds up to three closures.
_MAX_HELD = 8
_FIRST_FRAMES = 12
_MAX_NESTING = 200


class _Role(Enum):
    """What a frame on the stack is for."""

    CODE = auto()  # Shown as it is.
    RUNTIME = auto()  # Hidden by default.
    UPDATE = auto()
    ORIGINAL_THUNK = auto()  # `-forig-thunk-info` puts this beneath each update frame.
    BIND = auto()  # A library's `>>=`, which waits to run the user's closure.
    MARK = auto()  # A debug build's record of where some code is.
    SAVED_CALL = auto()  # A function and its arguments, saved at a failed heap check.


_NEVER_INFERRED = (_Role.CODE, _Role.RUNTIME, _Role.MARK)
_THUNK_ROLES = (_Role.UPDATE, _Role.ORIGINAL_THUNK)


class _Held(Enum):
    """What a closure in a bind's frame is."""

    STATEMENTS = auto()  # The rest of a do block.
    EXPRESSION = auto()  # Other unnamed code of the program.
    WRAPPER = auto()  # Library code that holds more closures, such as a transformer's bind.
    OTHER = auto()


class Shown(NamedTuple):
    """What one frame on the stack is shown as."""

    sites: tuple[Site, ...]
    routine: int = 0  # For user code, the entry of the procedure that the frame belongs to.


NOTHING = Shown(())


class FrameNamer:
    """Decides what each frame is shown as, and caches that by its return address."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._roles: dict[int, tuple[_Role, Shown]] = {}
        self._plain: dict[int, tuple[Site, ...]] = {}  # Frames that are always shown the same way.
        self._top_handlers: dict[tuple[int, ...], int] = {}  # By a stack's last return addresses.
        self._inferred: dict[tuple[int, FrameKind], Shown] = {}
        self._repeats: dict[tuple[int, int], bool] = {}
        self._binds: dict[int, tuple[list[int], bool]] = {}
        self._sorts: dict[int, _Held] = {}
        self._started: dict[int, bool] = {}
        self.has_probes = has_probe_runtime(program)
        self._marked_sites = MarkedSites(program)

    def code(self, site: Site) -> Shown:
        """Return a frame, followed by the functions that its code was inlined into."""
        place = self._program.place(site.address)
        if place is None:
            return Shown((site,))
        callers = place.part.inlined_callers(place.line_range)
        outer = (Site(pc + place.bias, FrameKind.INLINED_INTO) for pc in callers)
        routine = place.entry if self._program.is_stepped(place) else 0
        return Shown((site, *outer), routine)

    def batches(
        self,
        heap: Heap,
        runs: Iterable[Run],
        first: Shown,
        first_slot: int,
        runtime_frames: bool,
        for_stepping: bool = False,
    ) -> Iterator[Batch]:
        """Yield the visible frames. `first` stands for the running code, and comes before them.

        A step needs no frames for thunks. It does need every continuation of a call, and the
        actions that are waiting to start, because those are where it will stop.
        """
        sites, slots = list(first.sites), [first_slot] * len(first.sites)
        previous, last = first.routine, NOTHING
        roles, code = self._roles, _Role.CODE
        marks = MarkWalk(self._marked_sites, heap, self._is_in_stub(first))
        count = 0  # The frames in earlier batches.
        for run in self._in_parts(heap, runs, runtime_frames):
            words = run.words
            for offset in run.offsets:
                role, shown = roles.get(words[offset]) or self._classify(heap, words[offset])
                if role is _Role.MARK:
                    marked = marks.site_of(run, offset, count + len(sites))
                    shown = Shown((marked,)) if marked else NOTHING
                elif marks.hides:
                    continue
                elif role is not code:
                    if for_stepping and role in _THUNK_ROLES:
                        continue
                    inferred = self._infer(heap, role, run, offset, for_stepping)
                    if inferred is not None and inferred.routine:
                        # A second frame for the same closure's code is recursion.
                        is_new = inferred is not last
                        repeats = is_new and self._is_same_activation(previous, inferred)
                        previous, last = inferred.routine, inferred
                        if repeats and for_stepping:
                            site = inferred.sites[0]._replace(kind=FrameKind.SAME_CALL)
                            inferred = Shown((site,))
                        elif repeats:
                            inferred = NOTHING
                    if runtime_frames:
                        shown = Shown((*shown.sites, *(inferred or NOTHING).sites))
                    elif inferred is not None:
                        shown = inferred
                    elif role is not _Role.BIND or self.has_probes:
                        continue
                elif shown.routine:
                    previous, last = shown.routine, NOTHING
                for site in shown.sites:
                    sites.append(site)
                    slots.append(run.sp + WORD * offset)
            yield Batch(sites, slots, run.bottom, run.problem)
            count += len(sites)
            sites, slots = [], []

    def plain_sites(self, heap: Heap, run: Run) -> list[Site] | None:
        """Return quickly the sites of a whole stack; None if it may have an inferred frame."""
        codes = list(map(run.words.__getitem__, self._without_top_handler(heap, run)))
        if not all(map(self._plain.__contains__, codes)):
            return None
        return [*chain.from_iterable(map(self._plain.__getitem__, codes))]

    def _in_parts(self, heap: Heap, runs: Iterable[Run], runtime_frames: bool) -> Iterator[Run]:
        """Yield the frames to name. The first few come apart, as a stop often needs no more."""
        is_first = True
        for run in runs:
            if not runtime_frames and not run.problem:
                run = run._replace(offsets=self._without_top_handler(heap, run))
            if is_first and len(run.offsets) > _FIRST_FRAMES:
                yield run._replace(offsets=run.offsets[:_FIRST_FRAMES], problem="")
                run = run._replace(offsets=run.offsets[_FIRST_FRAMES:])
            is_first = False
            yield run

    def _is_in_stub(self, first: Shown) -> bool:
        if not (self.has_probes and first.sites):
            return False
        place = self._program.place(first.sites[0].address)
        return place is not None and site_row(place, first.sites[0].address) is not None

    def is_mark(self, heap: Heap, return_address: int) -> bool:
        return self._classify(heap, return_address)[0] is _Role.MARK

    def _without_top_handler(self, heap: Heap, run: Run) -> list[int]:
        """Drop the `catch` that every thread starts inside, which reports uncaught exceptions."""
        words = run.words
        last = tuple([words[offset] for offset in run.offsets[-4:]])
        count = self._top_handlers.get(last)
        if count is None:
            count = self._top_handlers[last] = self._frames_of_top_handler(heap, last)
        return run.offsets[:-count] if count else run.offsets

    def _frames_of_top_handler(self, heap: Heap, last: tuple[int, ...]) -> int:
        tables = (heap.tables.table(heap.memory, code) for code in last)
        types = [table.type for table in tables if table]
        if types[-1:] == [ClosureType.STOP_FRAME]:
            for back in range(2, len(types) + 1):
                if types[-back] == ClosureType.CATCH_FRAME:
                    return back
                if self._classify(heap, last[-back])[0] is not _Role.RUNTIME:
                    break
        return 0

    def is_bind(self, heap: Heap, return_address: int) -> bool:
        return self._classify(heap, return_address)[0] is _Role.BIND

    def can_infer(self, heap: Heap, return_address: int) -> bool:
        """Return whether a frame may hold a closure from which a user's frame is inferred."""
        return self._classify(heap, return_address)[0] not in _NEVER_INFERRED

    def inferred(self, heap: Heap, run: Run, offset: int) -> Shown | None:
        """Return the user's frame that is inferred from the frame at an offset, if any."""
        return self._infer(heap, self._classify(heap, run.words[offset])[0], run, offset)

    def _classify(self, heap: Heap, return_address: int) -> tuple[_Role, Shown]:
        if return_address not in self._roles:
            table = heap.tables.table(heap.memory, return_address)
            place = self._program.place(return_address)
            role = _role(table, place) if table and place else _Role.CODE
            shown = self.code(Site(return_address, FrameKind.RETURN))
            self._roles[return_address] = role, shown
            if role in (_Role.CODE, _Role.RUNTIME):
                self._plain[return_address] = shown.sites if role is _Role.CODE else ()
        return self._roles[return_address]

    def _infer(
        self, heap: Heap, role: _Role, run: Run, offset: int, with_pending: bool = False
    ) -> Shown | None:
        """Return the user's code that a frame of the runtime or a library is known to stand for."""
        try:
            if role is _Role.ORIGINAL_THUNK:
                code = run.word(offset + heap.header // WORD)
                return self._closure_frame(heap, code, FrameKind.THUNK)
            if role is _Role.UPDATE:
                beneath = offset + heap.header // WORD + 1
                if self._classify(heap, run.word(beneath))[0] is _Role.ORIGINAL_THUNK:
                    return None
                # A thunk keeps its code pointer only until its thread first pauses.
                thunk = heap.memory.word(run.word(offset + heap.header // WORD) & ~TAG_MASK)
                return self._closure_frame(heap, thunk, FrameKind.THUNK)
            if role is _Role.SAVED_CALL:
                function = heap.closure(run.word(offset + 2))[1].address
                return self._closure_frame(heap, function, FrameKind.RETURN)
            if role is _Role.BIND:
                return self._continuation(heap, run, offset, with_pending)
        except BadDataError:
            pass
        return None

    def _continuation(self, heap: Heap, run: Run, offset: int, with_pending: bool) -> Shown | None:
        """Return the user's code that a bind will run, searching through library closures."""
        slots, is_certain = self._binds.get(run.words[offset]) or self._bind(heap, run, offset)
        held = [run.word(offset + slot) for slot in slots]
        if is_certain and (static := self._static_continuation(held[0] & ~TAG_MASK)):
            return static
        for _ in range(_MAX_WRAPPING):
            wrapped: list[int] = []
            for pointer in held:
                address, closure = heap.closure(pointer)
                sort = self._sorts.get(closure.address) or self._sort(closure)
                if sort is _Held.STATEMENTS or (sort is _Held.EXPRESSION and is_certain):
                    if with_pending or self._has_started(closure.address):
                        return self._closure_frame(heap, closure.address, FrameKind.CONTINUATION)
                elif sort is _Held.WRAPPER:
                    payload = address + heap.header + (WORD if closure.type in THUNKS else 0)
                    wrapped += heap.memory.words(payload, min(closure.pointers, _MAX_HELD))
            if not wrapped:
                break
            held, is_certain = wrapped[: _MAX_HELD * 2], False
        return None

    def _bind(self, heap: Heap, run: Run, offset: int) -> tuple[list[int], bool]:
        """Return the pointer slots of a bind's frame, and whether it has only a continuation."""
        table = heap.tables.table(heap.memory, run.words[offset])
        assert table is not None
        size, raw = frame_bitmap(heap.memory, table)
        slots = [1 + slot for slot in range(size) if not raw >> slot & 1]
        # Plain IO's bind holds only the continuation, so whatever function it holds must be that.
        is_certain = len(slots) == 1 and self._is_named(table.address, _BIND)
        return self._binds.setdefault(table.address, (slots, is_certain))

    def _sort(self, closure: InfoTable) -> _Held:
        place, sort = self._program.place(closure.address), _Held.OTHER
        if place and place.origin >= Origin.PROGRAM:
            # A named function that is waiting to run has not started, so it is not a caller.
            is_named = is_binding(place) or (place.origin == Origin.PROGRAM and place.symbol)
            if awaited_action(place):
                sort = _Held.STATEMENTS
            elif not is_named:
                sort = _Held.EXPRESSION
        elif (
            place
            and closure.type in _ALLOCATED_CODE
            and (place.origin == Origin.LIBRARY or _APPLICATION.match(place.name))
        ):
            sort = _Held.WRAPPER
        return self._sorts.setdefault(closure.address, sort)

    def _has_started(self, code: int) -> bool:
        """Return whether a closure in a bind's frame is the rest of something that is running."""
        if code not in self._started:
            place = self._program.place(code)
            assert place is not None
            if place.has_debug_data:
                self._started[code] = is_continuation(place)
            else:
                self._started[code] = is_label(place.name) or self._is_passed_to_bind(place)
        return self._started[code]

    def _is_passed_to_bind(self, place: Place) -> bool:
        """Return whether the code that makes a closure goes on to call `>>=` or `>>`."""
        callee = code_of(place.image.elf).callee_given(place.entry - place.bias)
        return self._is_named(callee + place.bias, _BIND_METHOD)

    def _static_continuation(self, closure: int) -> Shown | None:
        """Return the statement that a top-level closure follows, if that is its only use."""
        mapping = self._program.mapping_at(closure)
        if mapping is None or mapping.image.index is None:
            return None
        elf = mapping.image.elf  # A thunk that has been entered no longer points to its code.
        entry = int.from_bytes(elf.read(closure - mapping.bias, WORD), "little")
        if (part := mapping.image.index.part_at(entry)) is None or not part.entry.has_lines:
            return None
        columns = part.read(Continuations)
        row = find_row(columns.continuation_entry, entry)
        if row is None:
            return None
        action = columns.continuation_action[row]
        return Shown((Site(action + mapping.bias, FrameKind.CONTINUATION),), closure)

    def _is_named(self, address: int, pattern: re.Pattern[str]) -> bool:
        place = self._program.place(address)
        return bool(place and pattern.match(owner_in(place.name) or place.name))

    def _closure_frame(self, heap: Heap, code: int, kind: FrameKind) -> Shown | None:
        shown = self._inferred.get((code, kind))
        if shown is None:
            table, place = heap.tables.table(heap.memory, code), self._program.place(code)
            shown = NOTHING
            is_code = table is not None and (table.type in THUNKS or table.type in FUNCTIONS)
            if is_code and place and not probed_module(place):  # There, marks give the frames.
                if place.origin >= Origin.PROGRAM or (kind is FrameKind.RETURN and place.symbol):
                    # Show the statement that is running, rather than the next one.
                    action = awaited_action(place) if kind is FrameKind.CONTINUATION else 0
                    shown = Shown((Site(action or code, kind),), code)
            if table:
                self._inferred[code, kind] = shown
        return shown if shown.sites else None

    def _is_same_activation(self, previous: int, inferred: Shown) -> bool:
        """Return whether the previous frame is inside the expression that `inferred` waits for."""
        key = previous, inferred.sites[0].pc
        if key not in self._repeats:
            outer, inner = self._program.place(key[1] - 1), self._program.place(previous)
            kind = inferred.sites[0].kind
            repeats = False
            if outer and inner and outer.name == inner.name and kind is not FrameKind.RETURN:
                repeats = outer.entry == key[1] and self._is_within(inner, outer.entry)
                # In `f <$> action`, the frame holds `f`, which does not enclose the action.
                if kind is FrameKind.CONTINUATION and outer.entry == inferred.routine != previous:
                    repeats |= inner.line == outer.line
            self._repeats[key] = repeats
        return self._repeats[key]

    def _is_within(self, inner: Place | None, entry: int) -> bool:
        for _ in range(_MAX_NESTING):
            if inner is None or inner.entry == entry:
                break
            inner = self._program.place(parent_of(inner))
        return inner is not None and inner.entry == entry


def _role(table: InfoTable, place: Place) -> _Role:
    if table.type == ClosureType.UPDATE_FRAME:
        return _Role.UPDATE
    if table.type == ClosureType.RET_FUN:
        return _Role.SAVED_CALL
    if table.type in (ClosureType.UNDERFLOW_FRAME, ClosureType.STOP_FRAME):
        return _Role.RUNTIME
    if place.symbol == "stg_orig_thunk_info_frame_info":
        return _Role.ORIGINAL_THUNK
    if place.symbol == MARK_SYMBOL:
        return _Role.MARK
    if probed_module(place):  # A mark stands for the frames of its code.
        return _Role.RUNTIME
    if place.origin == Origin.RUNTIME:
        is_meaningful = table.type in _MEANINGFUL or place.symbol in FRAME_LABELS
        return _Role.CODE if is_meaningful else _Role.RUNTIME
    is_bind = _BIND.match(place.name) or _TRANSFORMER.match(owner_in(place.name) or place.name)
    return _Role.BIND if is_bind and place.origin != Origin.PROGRAM else _Role.CODE

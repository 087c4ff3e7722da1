"""Searches a little of the heap for open Handles and sockets, from stacks and top-level values."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.handles.handle import HANDLES, Opened, is_socket, opened_in
from gdb_ext.haskell.index_schema import is_unplaced_call
from gdb_ext.haskell.rts.layout import THUNKS, WORD
from gdb_ext.haskell.rts.stack import Stack, pointer_slots
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import ARRAYS, MVARS, SMALL_ARRAYS, VARIABLES, Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.pointer_names import top_level_name
from gdb_ext.haskell.values.probes import is_users_place
from gdb_ext.haskell.values.top_level import evaluated_values
from gdb_ext.text import printable

_INTERLEAVES = re.compile(r"GHC\.IO\.Unsafe\b|noDuplicate")
LAZY_LINKS = 3  # A Handle is at most this far from the thunk that reads it.
_CHARACTERS_PER_STEP = 16
_MAX_FRAMES_NAMED = 100_000


class _Root(NamedTuple):
    """A frame of a thread, or else a top-level value."""

    thread: int
    address: int  # The frame's return address, or the value's closure.
    depth: int = 0  # The frame's distance from the bottom of its stack.


class LazyReads:
    """Recognises the thunks by which a library reads on in a file: unsafeInterleaveIO's."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._known: dict[int, bool] = {}  # By info table.

    def is_among(self, holders: Iterable[Closure]) -> bool:
        return any(held.table.type in THUNKS and self._is_read(held) for held in holders)

    def _is_read(self, thunk: Closure) -> bool:
        entry = thunk.table.address
        if entry not in self._known:
            own = self._inspector.program.place(entry)
            places = [own, *references.in_code(self._inspector, entry).code] if own else []
            self._known[entry] = any(_INTERLEAVES.search(place.name) for place in places)
        return self._known[entry]


class Holders:
    """A breadth-first search, which looks at `steps` objects at most."""

    def __init__(
        self,
        unwinder: HaskellUnwinder,
        inspector: Inspector,
        stacks: Mapping[int, Stack],
        steps: int,
    ) -> None:
        """`stacks` are by the ids of their threads."""
        self.opened: dict[int, Opened] = {}  # By descriptor.
        self._roots: dict[int, _Root] = {}
        self._unwinder = unwinder
        self._inspector = inspector
        self._stacks = stacks
        self._steps = steps
        self._lazy_reads = LazyReads(inspector)
        self._seen: set[int] = set()
        # An object, its root, and the last objects on the way to it.
        self._pending: deque[tuple[Closure, _Root, tuple[Closure, ...]]] = deque()
        for pointer, root in islice(self._starts(), steps // 2):
            self._pending.append((inspector.closure(pointer), root, ()))
        while self._pending and self._steps > 0:
            with contextlib.suppress(BadDataError):
                self._visit(*self._pending.popleft())

    def _starts(self) -> Iterator[tuple[int, _Root]]:
        heap = self._inspector.heap
        for value in evaluated_values(self._inspector.program, heap):
            yield value, _Root(0, value)
        for thread, stack in self._stacks.items():
            with contextlib.suppress(BadDataError):
                for run in stack.runs():
                    for offset in run.offsets:
                        frame = run.sp + WORD * offset
                        if table := heap.tables.table(heap.memory, run.words[offset]):
                            root = _Root(thread, table.address, run.bottom - frame)
                            for slot in pointer_slots(heap, frame, table):
                                yield heap.memory.word(slot), root

    def _visit(self, value: Closure, root: _Root, holders: tuple[Closure, ...]) -> None:
        self._steps -= 1
        if value.address in self._seen:
            return
        self._seen.add(value.address)
        if value.constructor in HANDLES or is_socket(value):
            if (opened := opened_in(value)) and opened.number not in self.opened:
                is_lazy = opened.is_lazy or self._lazy_reads.is_among(holders)
                self.opened[opened.number] = opened._replace(is_lazy=is_lazy)
                self._roots[opened.number] = root
            return
        holders = (*holders[1 - LAZY_LINKS :], value)
        self._pending += ((part, root, holders) for part in self._parts(value))

    def _parts(self, value: Closure) -> Iterable[Closure]:
        kind = value.table.type
        if kind in MVARS or kind in VARIABLES:
            return filter(None, [value.contents()])
        if kind in ARRAYS or kind in SMALL_ARRAYS:
            return islice(value.elements(), max(self._steps - len(self._pending), 0))
        if value.constructor == "GHC.Types.:" and value.field(0).constructor == "GHC.Types.C#":
            return [self._after_cells(value)]
        return references.held_by(value)

    def _after_cells(self, cell: Closure) -> Closure:
        """Return what follows the evaluated part of a string, which may be the rest of a file."""
        heap, address, count = cell.heap, cell.address, 0
        while count < self._steps * _CHARACTERS_PER_STEP:
            address, table = heap.closure(heap.slot(address, 1))
            count += 1
            if table.address != cell.table.address:
                break
        self._steps -= count // _CHARACTERS_PER_STEP
        return cell.at(address)

    def commonest(self, numbers: Iterable[int]) -> tuple[str, int]:
        """Return what holds most of some descriptors, and how many; nothing if none was found."""
        roots = [self._roots[number] for number in numbers if number in self._roots]
        if not roots:
            return "", 0
        ((address, count),) = Counter(root.address for root in roots).most_common(1)
        alike = [root for root in roots if root.address == address]
        if not alike[0].thread:
            name = printable(top_level_name(self._inspector, address))
            return f"the top-level value {name}" if name else "a top-level value", count
        threads = {root.thread for root in alike}
        who = f"thread {alike[0].thread}" if len(threads) == 1 else f"{len(threads):,} threads"
        frames = ", called from ".join(self._frames_from(alike[0]))
        return f"{who} in {frames}" if frames else who, count

    def _frames_from(self, root: _Root) -> list[str]:
        """Return the user's first frame at or beneath a root, and its first in another function."""
        program, texts = self._inspector.program, dict[str, str]()
        batches = self._unwinder.batches_of(self._inspector.heap, self._stacks[root.thread])
        frames = (frame for batch in batches for frame in batch.frames())
        for site, _, depth in islice(frames, _MAX_FRAMES_NAMED):
            place = program.place(site.address)
            if depth <= root.depth and place and is_users_place(place):
                text = printable(place.name)
                if place.location:
                    doubt = " [line unknown]" if is_unplaced_call(place, site.pc) else ""
                    text += f" at {place.location}{doubt}"
                texts.setdefault(place.name, text)
                if len(texts) == 2:
                    break
        return list(texts.values())

"""What the program calls an MVar or a TVar, and which structure of a library it is part of.

Neither is recorded, so the objects near the threads' stacks and the top-level values are searched.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.library.concurrency import HANDLES, lock_name, result_variable, unboxed
from gdb_ext.haskell.names.labels import is_label, owner_in
from gdb_ext.haskell.rts.stack import Stack, pointer_slots
from gdb_ext.haskell.values import pointer_names, references
from gdb_ext.haskell.values.closure import MVARS, VARIABLES, Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.probes import NodeVariable
from gdb_ext.haskell.values.reachable import held_by_frame
from gdb_ext.haskell.values.top_level import evaluated_values
from gdb_ext.index.schema import Origin
from gdb_ext.text import printable

MAX_OBJECTS, MAX_STACKS = 4000, 100
_MAX_FRAMES, _MAX_DEPTH, _MAX_PATHS = 40, 8, 32
_MAX_VARIABLES = 24
_FRAMES_OF_A_WAIT = 4
_STRUCTURES = {
    "Control.Concurrent.Chan": "Chan",
    "Control.Concurrent.STM.TQueue": "TQueue",
    "Control.Concurrent.STM.TBQueue": "TBQueue",
    "Control.Concurrent.Async": "Async",
    "package async": "Async",
}


class _Path(NamedTuple):
    """How an object was reached: from another, from a frame's slot, or from a top-level value."""

    closure: Closure
    depth: int = 0
    parent: _Path | None = None
    frame: int = 0
    slot: int = 0
    variable: NodeVariable | None = None  # In a debug build, a frame's variable that has it.


def _structure_named(name: str) -> str:
    name = (owner_in(name) or name) + "."
    return next((kind for module, kind in _STRUCTURES.items() if name.startswith(module + ".")), "")


def _structure_of(closure: Closure) -> str:
    kind = _structure_named(closure.constructor)
    return kind if closure.constructor.endswith("." + kind) else ""


def structure_by_code(inspector: Inspector, frames: Stack) -> str:
    """Return the structure whose library has code in the frames that wait, or in their handlers."""
    for frame, table in islice(frames.frames(), _FRAMES_OF_A_WAIT):
        place = inspector.cache.probes.code_of_frame(inspector.heap, frame, table)
        places = [place]
        if place and place.origin == Origin.RUNTIME:
            closures = filter(references.has_code, held_by_frame(inspector, frame, table))
            places += [inspector.program.place(closure.table.address) for closure in closures]
        elif place and place.origin >= Origin.PROGRAM:
            break  # Whatever is beneath has called this code, and is not what waits.
        for code in filter(None, places):
            if kind := _structure_named(code.name):
                return kind
    return ""


class Neighbourhood:
    """The MVars and TVars within a few steps of the stacks and of the top-level values."""

    def __init__(self, inspector: Inspector, stacks: Iterable[Stack]) -> None:
        self._inspector = inspector
        self._paths: dict[int, list[_Path]] = defaultdict(list)  # By the address that they reach.
        self._structures: dict[int, _Path] = {}  # By each of their variables.
        self._handles: dict[int, Closure] = {}  # By each of their locks.
        self._names: dict[int, str] = {}
        pending, seen = deque(self._roots(stacks)), set[int]()
        while pending and len(seen) < MAX_OBJECTS:
            path = pending.popleft()
            with contextlib.suppress(BadDataError):
                self._note(path)
                if path.closure.address not in seen and path.depth < _MAX_DEPTH:
                    seen.add(path.closure.address)
                    pending += (_Path(part, path.depth + 1, path) for part in _parts(path.closure))

    def _roots(self, stacks: Iterable[Stack]) -> Iterator[_Path]:
        inspector, heap = self._inspector, self._inspector.heap
        with contextlib.suppress(BadDataError):
            for value in islice(evaluated_values(inspector.program, heap), MAX_OBJECTS // 2):
                yield _Path(inspector.closure(value))
        for frames in islice(stacks, MAX_STACKS):
            with contextlib.suppress(BadDataError):
                yield from self._on_stack(frames)

    def _on_stack(self, frames: Stack) -> Iterator[_Path]:
        inspector, heap, left = self._inspector, self._inspector.heap, _MAX_FRAMES
        probes = inspector.cache.probes
        for frame, table in islice(frames.frames(), 2 * _MAX_FRAMES):
            if table.address == probes.mark_table:
                for variable in islice(probes.variables_of_mark(heap, frame), _MAX_VARIABLES):
                    yield _Path(inspector.closure(variable.pointer), variable=variable)
                continue
            for slot in pointer_slots(heap, frame, table):
                if not inspector.is_node(pointer := heap.memory.word(slot)):
                    yield _Path(inspector.closure(pointer), 0, None, frame, slot)
            left -= 1
            if not left:
                return

    def _note(self, path: _Path) -> None:
        closure = unboxed(path.closure)
        if _is_variable(closure):
            self._paths[closure.address].append(path)
        elif closure.constructor in HANDLES:
            self._handles.update((unboxed(lock).address, closure) for lock in closure.fields[1:])
        elif kind := _structure_of(closure):
            self._paths[closure.address].append(path)
            parts = [result_variable(closure)] if kind == "Async" else [*closure.fields, None]
            if kind == "Chan":  # A reader waits on the hole that the next write will fill.
                parts.append(unboxed(closure.field(1)).contents())
            for part in filter(None, parts):
                self._structures[unboxed(part).address] = path

    def structure(self, variable: int) -> str:
        """Return the kind of structure that a variable is in, such as "Chan"; empty if none."""
        path = self._structures.get(variable)
        return _structure_of(path.closure) if path else ""

    def name(self, variable: int) -> str:
        """Return the name of a variable, or of its structure; a top-level one before any other."""
        if handle := self._handles.get(variable):
            return lock_name(handle, variable)
        if variable not in self._names:
            whole = self._structures.get(variable)
            paths = self._paths.get(whole.closure.address if whole else variable, [])
            ranked = sorted(paths, key=_rank)[:_MAX_PATHS]
            self._names[variable] = printable(next(filter(None, map(self._name, ranked)), ""))
        return self._names[variable]

    def _name(self, path: _Path) -> str:
        inspector, target = self._inspector, path.closure.address
        with contextlib.suppress(BadDataError):
            if path.variable:
                return path.variable.name
            if path.frame:
                return pointer_names.variable_in_frame(inspector, path.frame, path.slot)
            if path.parent is None:
                name = pointer_names.top_level_name(inspector, path.closure.pointer).partition(
                    " at "
                )[0]
                return "" if is_label(name) else name
            holder = path.parent.closure
            if not holder.constructor:
                return pointer_names.variable_in_closure(inspector, holder.address, target)
            if field := pointer_names.field_pointing_to(holder, target):
                return f"{inspector.constructor(holder.table).name}.{field}"
        return ""


def _rank(path: _Path) -> int:
    """Return how good a name a path gives: zero for the best, that of a top-level value."""
    if path.variable:  # Two threads may have one MVar as different parameters.
        return 3 if path.variable.is_parameter else 2
    if path.parent is None:
        return 4 if path.frame else 0
    holder = path.parent.closure
    if unboxed(holder) is not holder:
        return 5
    return 1 if holder.constructor else 4


def _is_variable(closure: Closure) -> bool:
    return closure.table.type in MVARS or closure.table.type in VARIABLES


def _parts(closure: Closure) -> Iterable[Closure]:
    if _is_variable(closure):
        return filter(None, [closure.contents()])
    return references.held_by(closure)

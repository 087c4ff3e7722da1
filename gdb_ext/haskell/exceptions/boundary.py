"""Tells whether an exception is about to pass from the program's own code to a framework's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.labels import owner_in
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import held_by_frame, reachable
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place

# Modules such as these catch only for their callers, as `try` and `bracket` do.
_HELPERS = ("GHC.", "Control.", "Data.", "System.", "Foreign.", "UnliftIO.", "stg_", "<")
_HELPER_PACKAGES = ("base", "ghc-", "rts", "stm", "transformers", "exceptions", "unliftio")
_MAX_FRAMES, _MAX_CLOSURES = 2000, 24


class Owner(Enum):
    NOBODY = auto()
    PROGRAM = auto()
    FRAMEWORK = auto()


class Boundary:
    """Whose code and whose handlers a stack has, from its top down to a framework's handler."""

    def __init__(self, inspector: Inspector, frames: Stack) -> None:
        self._inspector = inspector
        self._heap = inspector.heap
        # Whether the program's own code waits above the first handler that is not its own.
        self.is_under_program = False
        self.has_own_handler = False  # Whether the first handler of all is the program's.
        with contextlib.suppress(BadDataError):
            self._survey(frames)

    def _survey(self, frames: Stack) -> None:
        is_first, is_open = True, False  # An open handler belongs to the next frame with an owner.
        probes = self._inspector.cache.probes
        for slot, table in islice(frames.frames(), _MAX_FRAMES):
            is_catch = table.type == ClosureType.CATCH_FRAME
            if is_catch:
                handler = self._heap.field(slot, self._heap.layout.catch_handler)
                owner = self._owner_within([self._inspector.closure(handler)])
            else:
                owner = _owner_of(probes.code_of_frame(self._heap, slot, table))
                if owner is Owner.NOBODY and table.type == ClosureType.RET_SMALL:
                    owner = self._owner_within(held_by_frame(self._inspector, slot, table))
            is_open |= is_catch
            if owner is Owner.FRAMEWORK and is_open:
                return
            if owner is Owner.PROGRAM:
                self.is_under_program = True
                self.has_own_handler |= is_open and is_first
                is_first, is_open = is_first and not is_open, False

    def _owner_within(self, roots: list[Closure]) -> Owner:
        """Return the owner of the nearest code that is no helper's."""
        for place in code_within(self._inspector, roots):
            if (owner := _owner_of(place)) is not Owner.NOBODY:
                return owner
        return Owner.NOBODY


def code_within(inspector: Inspector, roots: list[Closure]) -> Iterator[Place | None]:
    """Yield the code of some closures, and of those that they have captured, nearest first."""
    for closure in filter(references.has_code, reachable(roots, _captured, _MAX_CLOSURES)):
        yield inspector.program.place(closure.table.address)


def _owner_of(place: Place | None) -> Owner:
    if place is None or place.origin == Origin.RUNTIME:
        return Owner.NOBODY
    if place.origin >= Origin.PROGRAM:
        return Owner.PROGRAM
    name = owner_in(place.name) or place.name
    package = name.removeprefix("package ")
    is_helper = name.startswith(_HELPERS) or package.startswith(_HELPER_PACKAGES)
    return Owner.NOBODY if is_helper else Owner.FRAMEWORK


def _captured(closure: Closure) -> Iterable[Closure]:
    if references.has_code(closure) or closure.table.type == ClosureType.PAP:
        return references.held_by(closure)
    return ()

"""Tells whether an exception is about to pass from the program's own code to a framework's."""

from __future__ import annotations

import contextlib
from enum import Enum, auto
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.labels import owner_in
from gdb_ext.haskell.rts.info_tables import frame_bitmap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.index.schema import Origin

# Modules such as these catch only for their callers, as `try` and `bracket` do.
_HELPERS = ("GHC.", "Control.", "Data.", "System.", "Foreign.", "UnliftIO.", "stg_", "<")
_HELPER_PACKAGES = ("base", "ghc-", "rts", "stm", "transformers", "exceptions", "unliftio")
_MAX_FRAMES, _MAX_CLOSURES = 2000, 24


class Owner(Enum):
    NOBODY = auto()
    PROGRAM = auto()
    FRAMEWORK = auto()


class Boundary:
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
        for slot, table in islice(frames.frames(), _MAX_FRAMES):
            is_catch = table.type == ClosureType.CATCH_FRAME
            if is_catch:
                owner = self._owner_within(
                    [self._heap.field(slot, self._heap.layout.catch_handler)]
                )
            else:
                owner = self._owner_of(table.address)
                if owner is Owner.NOBODY and table.type == ClosureType.RET_SMALL:
                    size, raw = frame_bitmap(self._heap.memory, table)
                    words = self._heap.memory.words(slot + WORD, size)
                    held = [word for number, word in enumerate(words) if not raw >> number & 1]
                    owner = self._owner_within(held)
            is_open |= is_catch
            if owner is Owner.FRAMEWORK and is_open:
                return
            if owner is Owner.PROGRAM:
                self.is_under_program = True
                self.has_own_handler |= is_open and is_first
                is_first, is_open = is_first and not is_open, False

    def _owner_within(self, pointers: list[int]) -> Owner:
        """Return the owner of the nearest code that is no helper's."""
        pending = [self._inspector.closure(each) for each in pointers]
        for closure in islice(pending, _MAX_CLOSURES):
            if references.has_code(closure):
                if (owner := self._owner_of(closure.table.address)) is not Owner.NOBODY:
                    return owner
            if references.has_code(closure) or closure.table.type == ClosureType.PAP:
                pending += references.held_by(closure)
        return Owner.NOBODY

    def _owner_of(self, address: int) -> Owner:
        place = self._inspector.program.place(address)
        if place is None or place.origin == Origin.RUNTIME:
            return Owner.NOBODY
        if place.origin >= Origin.PROGRAM:
            return Owner.PROGRAM
        name = owner_in(place.name) or place.name
        is_helper = name.startswith(_HELPERS) or name.removeprefix("package ").startswith(
            _HELPER_PACKAGES
        )
        return Owner.NOBODY if is_helper else Owner.FRAMEWORK

"""Tells from a stack's handlers whether an exception that is being raised will fail a test."""

from __future__ import annotations

import re
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from gdb_ext.haskell.names import frameworks
from gdb_ext.haskell.names.labels import UNKNOWN_CODE, owner_in
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.reachable import reachable
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place, Program

_MAX_FRAMES, _MAX_CLOSURES = 1_000_000, 12


class Code(Enum):
    """Whose code a frame or a handler has."""

    HELPER = auto()  # The runtime's, or that of a function such as `try`, which serves its caller.
    PROGRAM = auto()
    QUICKCHECK = auto()
    HSPEC = auto()  # It runs each example in a thread of its own.
    RUNNER = auto()  # That of another framework, which catches around each test.
    TOP_HANDLER = auto()
    LIBRARY = auto()


class Fate(Enum):
    FAILS_TEST = auto()
    ENDS_PROGRAM = auto()
    UNDECIDED = auto()  # A handler may keep the exception. If it does not, there is another raise.
    IN_PROPERTY = auto()  # QuickCheck will go on to shrink.


class Outlook(NamedTuple):
    fate: Fate
    is_under_program: bool = False  # Whether the program's code is cut off on the way.
    cleanups: int = 0  # How many handlers will raise the exception again before that.
    ends_thread: bool = False  # Whether the test has a thread of its own.


# A name is a module's, a binding's, or `package NAME`. The first pattern that matches decides.
_OWNERS = (
    (frameworks.QUICKCHECK, Code.QUICKCHECK),
    (frameworks.HSPEC, Code.HSPEC),
    (frameworks.OTHER_RUNNERS, Code.RUNNER),
    (re.compile(r"GHC\.(Internal\.)?TopHandler"), Code.TOP_HANDLER),
    (re.compile(r"(GHC|Control\.Exception|Data)\b|package (base|ghc-)"), Code.HELPER),
)
# The functions of base whose handlers always raise the exception again.
_CLEANUP = re.compile(
    r"(base|ghczminternal)_\w+_(zdw)?(bracket(zu|OnError)?|finally|onException)\d*_info"
)


class Handlers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._codes: dict[int, Code] = {}

    def outlook(self, inspector: Inspector, stack: Stack) -> Outlook:
        """Return what will become of an exception that is raised on top of a stack."""
        frames = self._survey(inspector, stack)
        if (Code.QUICKCHECK, False) in frames or (Code.QUICKCHECK, True) in frames:
            return Outlook(Fate.IN_PROPERTY)
        is_under_program, is_example, cleanups = False, False, 0
        for number, (code, is_handler) in enumerate(frames):
            if code is None:
                cleanups += 1
            elif code is Code.HSPEC and not is_handler:
                is_example = True
            elif not is_handler:
                is_under_program |= code is Code.PROGRAM
            else:
                beneath = [other for other, _ in frames[number + 1 :] if other]
                if code is Code.HELPER:
                    code = next((other for other in beneath if other is not Code.HELPER), code)
                if code is Code.RUNNER:
                    return Outlook(Fate.FAILS_TEST, is_under_program, cleanups)
                if code is Code.TOP_HANDLER:
                    if (Code.HSPEC, True) in frames:  # Outside an example, that may well keep it.
                        break
                    return Outlook(Fate.ENDS_PROGRAM, is_under_program, cleanups)
                is_last = not {Code.PROGRAM, Code.HSPEC} & {code, *beneath}
                if is_example and is_last:
                    return Outlook(Fate.FAILS_TEST, is_under_program, ends_thread=True)
                # hspec's hooks pass a failure on, perhaps to a handler in a hook of the user's.
                if code is not Code.HSPEC:
                    break
                is_example = True
        return Outlook(Fate.UNDECIDED)

    def _survey(self, inspector: Inspector, stack: Stack) -> list[tuple[Code | None, bool]]:
        """Return each frame's code, or None for a cleanup, and whether the frame is a handler."""
        heap = inspector.heap
        frames: list[tuple[Code | None, bool]] = []
        for slot, table in islice(stack.frames(), _MAX_FRAMES):
            if table.type == ClosureType.CATCH_FRAME:
                handler = inspector.closure(heap.field(slot, heap.layout.catch_handler))
                frames.append((self._code_of_handler(handler), True))
            elif table.type == ClosureType.CATCH_STM_FRAME:
                frames.append((Code.LIBRARY, True))
            else:
                is_mark = table.address == inspector.cache.probes.mark_table
                code = Code.PROGRAM if is_mark else self._code_at(table.address)
                if code is not Code.HELPER and frames[-1:] != [(code, False)]:
                    frames.append((code, False))
        return frames

    def _code_of_handler(self, handler: Closure) -> Code | None:
        place = self._program.place(handler.table.address)
        if place and _CLEANUP.fullmatch(self._named(place).symbol):
            return None
        for closure in filter(references.has_code, reachable([handler], _captured, _MAX_CLOSURES)):
            if (code := self._code_at(closure.table.address)) is not Code.HELPER:
                return code
        return Code.HELPER

    def _code_at(self, address: int) -> Code:
        if address not in self._codes:
            self._codes[address] = self._classify(self._program.place(address))
        return self._codes[address]

    def _classify(self, place: Place | None) -> Code:
        if place is None or place.origin == Origin.RUNTIME:
            return Code.HELPER
        if place.origin >= Origin.PROGRAM:
            return Code.PROGRAM
        name = owner_in(place.name) or place.name
        if name == UNKNOWN_CODE or name.startswith(("package base", "package ghc-")):
            name = self._named(place).name
        return next((code for pattern, code in _OWNERS if pattern.match(name)), Code.LIBRARY)

    def _named(self, place: Place) -> Place:
        """Return the top-level function that some code is part of, which follows its parts."""
        if place.symbol:
            return place
        return self._program.place(place.end) or place


def _captured(closure: Closure) -> list[Closure]:
    if references.has_code(closure) or closure.table.type == ClosureType.PAP:
        return list(references.held_by(closure))
    return []

"""The threads sorted by what they wait for, which most diagnoses start from."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.hangs.mvar_holders import HeldMVar, likely_holders
from gdb_ext.haskell.library.concurrency import unboxed
from gdb_ext.haskell.names.frameworks import is_framework
from gdb_ext.haskell.names.labels import owner_in
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.threads.phrases import Where, where_is
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.reachable import held_by_frame
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place
from gdb_ext.model.threads import Awaited, ThreadState
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show

MAX_LISTED = 12
BRIEFLY = Limits(elements=10, depth=3)
_MAX_WORKERS_SEARCHED, _FIRST_FRAMES, _MAX_FRAMES = 1000, 4, 1000
_FRAMES_OF_A_RUNNER = 40
# The parts of the frameworks that call a test, which may have left no frame of its own.
_CALLS_TESTS = re.compile(
    r"Test\.(Hspec\.Core\.(Example|Hooks)|QuickCheck|HUnit|Tasty\.(HUnit|QuickCheck)"
    r"|Framework\.Providers)|package (QuickCheck|HUnit|tasty-|test-framework-)"
)


def module_of(place: Place | None) -> str:
    """Return a name that starts with the module of some code, or else with `package NAME`."""
    return (owner_in(place.name) or place.name) if place else ""


def is_async_code(place: Place | None) -> bool:
    return module_of(place).startswith(("Control.Concurrent.Async", "package async"))


class Waits:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        # A thread that waits on a structure, such as a Chan, is only in `on_structures`.
        self.by_state: dict[ThreadState, list[Thread]] = defaultdict(list)
        self.on_mvars: dict[int, list[Thread]] = defaultdict(list)
        self.on_structures: dict[Awaited, list[Thread]] = defaultdict(list)
        self.on_variables: list[Thread] = []  # All that wait on an MVar or in STM.
        self._frameworks: dict[Thread, Place | None] = {}
        self._held_at_start: dict[Thread, set[int]] = {}
        ignoring_damage = contextlib.suppress(BadDataError)
        on_variable = ThreadState.MVAR, ThreadState.STM
        for thread in threads.all:
            with ignoring_damage:
                is_on_variable = thread.state in on_variable
                if is_on_variable and self.is_frameworks(thread):
                    continue
                if is_on_variable and not thread.is_helper:
                    self.on_variables.append(thread)
                if is_on_variable and thread.wait.structure:
                    self.on_structures[thread.wait].append(thread)
                elif not thread.is_helper:
                    self.by_state[thread.state].append(thread)
                    if thread.state is ThreadState.MVAR:
                        self.on_mvars[thread.mvar].append(thread)

    def is_frameworks(self, thread: Thread) -> bool:
        """Return whether a thread is in a test framework's own code, and not in a test."""
        if thread.same_wait not in self._frameworks:
            self._frameworks[thread.same_wait] = self._framework_around(thread.same_wait)
        if (place := self._frameworks[thread.same_wait]) is None:
            return False
        calls_tests = _CALLS_TESTS.match(module_of(place))
        return not calls_tests or thread.representative.wait.structure == "Async"

    def _framework_around(self, thread: Thread) -> Place | None:
        """Return a framework's innermost code on a stack, unless the program's is further in."""
        heap, program = self._threads.heap, self._threads.program
        for frame, table in islice(thread.stack.frames(), _FRAMES_OF_A_RUNNER):
            code = table.address
            if table.type == ClosureType.CATCH_FRAME:
                code = heap.closure(heap.field(frame, heap.layout.catch_handler))[1].address
            elif table.type == ClosureType.ATOMICALLY_FRAME:
                code = heap.closure(heap.field(frame, 0))[1].address
            place = program.place(code)
            if place and place.origin >= Origin.PROGRAM:
                break
            if place and is_framework(place.name):
                return place
        return None

    def workers(self, waiter: Thread, variables: Collection[int]) -> Iterator[Thread]:
        """Yield the threads whose outermost frames hold a variable, to put a result in."""
        for thread in self._threads.all[:_MAX_WORKERS_SEARCHED]:
            if thread not in self._held_at_start:
                self._held_at_start[thread] = set(self._read_start(thread))
            if thread is not waiter and not self._held_at_start[thread].isdisjoint(variables):
                yield thread

    def _read_start(self, thread: Thread) -> Iterator[int]:
        inspector = self._threads.inspector
        with contextlib.suppress(BadDataError):
            frames = islice(inspector.cache.probes.without_marks(thread.stack), _MAX_FRAMES)
            for frame, table in deque(frames, maxlen=_FIRST_FRAMES):
                for held in held_by_frame(inspector, frame, table):
                    parts = references.held_by(held) if references.has_code(held) else ()
                    yield from (unboxed(closure).address for closure in (held, *parts))

    @cached_property
    def holders(self) -> dict[int, list[HeldMVar]]:
        """The likely holders of the MVars that threads wait for."""
        holders: dict[int, list[HeldMVar]] = {}
        if self.on_mvars:
            for held in likely_holders(self._threads, self._threads.inspector, self.on_mvars):
                holders.setdefault(held.mvar, []).append(held)
        return holders

    def mvar_text(self, mvar: int) -> str:
        name = self._threads.neighbourhood.name(mvar)
        return f"MVar {mvar:#x}" + (f" ({name})" if name else "")

    def tvar_text(self, tvar: int) -> str:
        value = self._threads.inspector.closure(self._threads.heap.slot(tvar, 0))
        name = self._threads.neighbourhood.name(tvar)
        named = f" ({name})" if name else ""
        return f"TVar {tvar:#x}{named} = {show(value, BRIEFLY)}"

    def doing(self, thread: Thread) -> str:
        """Return what a thread is doing and where, to follow "is"."""
        return f"{thread.activity}{thread.detail}{where_is(self._threads, thread)}"

    def grouped(
        self, threads: Iterable[Thread], by_operation: bool = False
    ) -> Iterator[tuple[list[Thread], Where]]:
        """Group the threads that wait in the same place, and perhaps in the same MVar operation."""
        groups: dict[tuple[Where, str], list[Thread]] = defaultdict(list)
        places: dict[Thread, Where] = {}
        for thread in threads:
            if thread.representative not in places:
                places[thread.representative] = where_is(self._threads, thread)
            operation = thread.mvar_operation if by_operation else ""
            groups[places[thread.representative], operation].append(thread)
        return ((group, where) for (where, _), group in groups.items())

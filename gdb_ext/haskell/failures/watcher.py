"""Decides at each raise, and at each of QuickCheck's landmarks, whether a test has failed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions import raises
from gdb_ext.haskell.failures import focus, verdicts
from gdb_ext.haskell.failures.handlers import Fate, Handlers, Outlook
from gdb_ext.haskell.failures.shrinking import Searches, counts_in, has_history
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.history.sites import SiteCatalogue
from gdb_ext.haskell.history.thread_history import ThreadHistory
from gdb_ext.haskell.names.frameworks import LANDMARK
from gdb_ext.haskell.rts.layout import FUNCTIONS
from gdb_ext.haskell.stepping.site_maps import SiteMaps
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.exceptions import Raise
from gdb_ext.model.failures import Failure, Focus, Observed
from gdb_ext.model.memory import Memory

_MAX_VERDICTS = 64  # More tests than this do not fail at once.
_NEEDS_PROBES = "that needs a debug build"
_TOO_LONG = "the history no longer has the failing call; `set hs history-length` keeps more"
_NO_CALL = "there is no frame to show: no call of the property has failed"
_NO_PROBES = "there is no frame to show: the failing call ran no code of the debug build"
_NOT_FOUND = "there is no frame to show: the history has no call that may be the property's"
_WAS_RETHROWN = "handlers have rethrown it, and the history no longer has the frame that raised it"
# How QuickCheck's reason starts when the failure is not that of a test.
_NOT_OF_A_CALL = ("Insufficient coverage", "Exception while", "Exception running callback")


class Watcher:
    def __init__(
        self,
        unwinder: HaskellUnwinder,
        inspector: Callable[[Memory], Inspector],
        maps: SiteMaps,
        earlier: Watcher | None,
    ) -> None:
        """`earlier` is a watcher of the same process, from before it loaded another file."""
        self._unwinder = unwinder
        self._program = unwinder.program
        self._inspector = inspector
        self._handlers = Handlers(self._program)
        self._catalogue = SiteCatalogue(self._program, maps)
        seen = earlier._raises.history if earlier else raises.History({}, {})
        self._raises: raises.Watcher = raises.Watcher(unwinder, inspector, seen)
        self._searches: Searches = earlier._searches if earlier else Searches()
        # By thread, the outlook of the last raise of a failure that has been reported.
        self._reported: dict[int, Outlook] = earlier._reported if earlier else {}
        self._verdicts: deque[verdicts.Verdict] = deque(
            earlier._verdicts if earlier else (), _MAX_VERDICTS
        )

    def observe(
        self, memory: Memory, registers: Registers, forcing: Callable[[], Memory]
    ) -> Observed:
        stopped = StoppedThread(self._unwinder, memory, registers)
        if not stopped.thread:
            return Observed()
        if stopped.pc == self._program.symbol("stg_raisezh"):
            return Observed(self._at_raise(stopped, forcing))
        return self._in_quickcheck(stopped, forcing)

    def _at_raise(self, stopped: StoppedThread, forcing: Callable[[], Memory]) -> Failure | None:
        thread = stopped.thread_id
        outlook = self._handlers.outlook(self._inspector(stopped.memory), stopped.stack)
        if outlook.fate is Fate.IN_PROPERTY:
            return None
        found = self._raises.observe(stopped.memory, stopped.raw_registers)
        if found is None or outlook.fate is Fate.UNDECIDED:
            return None
        earlier = self._reported.pop(thread, None)
        if earlier and (earlier.cleanups or earlier.ends_thread):
            self._reported[thread] = outlook
            return None
        is_programs = outlook.is_under_program or (found.is_programs and not found.is_rethrow)
        if not is_programs and "HUnitFailure" not in found.exception.types:
            return None
        verdict = verdicts.of_exception(self._inspector(forcing()), found.pointer)
        # A timeout or an interrupt is sent from outside, and a cleanup only passes it on.
        if not verdict.is_failure or "SomeAsyncException" in verdict.types:
            return None
        if outlook.fate is Fate.ENDS_PROGRAM and "ExitCode" in verdict.types:
            return None
        # Without a frame of the program's, only its words show that a failure is an old one.
        if not outlook.is_under_program and verdict in self._verdicts:
            return None
        self._verdicts.append(verdict)
        self._reported[thread] = outlook
        is_test = outlook.fate is Fate.FAILS_TEST or verdict.is_assertion
        title = "Test failed" if is_test else "Uncaught exception"
        find = partial(self._raising_frame, stopped.raw_registers, found, verdict)
        return Failure(title, verdict.lines, thread, found.pointer, find)

    def _raising_frame(
        self, registers: Registers, found: Raise, verdict: verdicts.Verdict, memory: Memory
    ) -> Focus:
        stopped, notes = StoppedThread(self._unwinder, memory, registers), []
        trace = found.trace
        if found.is_rethrow or found.has_inferred_origin:
            if history := self._history(stopped):
                exception = self._inspector(memory).closure(found.pointer)
                moment = focus.first_raise(history, self._catalogue, exception, trace)
                if moment is not None:
                    pc = focus.frame_in(self._program, history.trace_at(moment), verdict.place)
                    return Focus(pc, (history, moment))
                notes.append(_WAS_RETHROWN)
            trace = raises.trace_of(stopped, stopped.stack)
        pc = focus.frame_in(self._program, trace, verdict.place)
        if not has_history(self._program):
            if verdict.place:
                notes.append("reported at {}:{}:{}".format(*verdict.place))
            notes.append(f"the test's frame or its variables may be missing; {_NEEDS_PROBES}")
        return Focus(pc, None, tuple(notes))

    def _in_quickcheck(self, stopped: StoppedThread, forcing: Callable[[], Memory]) -> Observed:
        place = self._program.place(stopped.pc)
        landmark = LANDMARK.fullmatch(place.symbol) if place else None
        table = stopped.heap.tables.table(stopped.memory, stopped.pc)
        if landmark is None or table is None or table.type not in FUNCTIONS:
            return Observed()
        if landmark["start"]:
            return Observed(None, self._searches.begin_property(stopped))
        state, result = (stopped.registers[name] for name in self._unwinder.stg.arguments[:2])
        counts = counts_in(self._inspector(stopped.memory), state)
        if counts is None:  # GHC has given the name to a piece that takes other arguments.
            return Observed()
        if not landmark["end"]:
            return Observed(None, self._searches.note_test(stopped, counts))
        search, writes = self._searches.end(stopped)
        if search is None:  # A wrapper has called its worker, or a collection has come between.
            return Observed(None, writes)
        evaluating = self._inspector(forcing())
        verdict = verdicts.of_property(evaluating, result)
        if not verdict.is_failure:
            return Observed(None, writes)
        is_of_call = not verdicts.reason_of(evaluating.closure(result)).startswith(_NOT_OF_A_CALL)
        runs = search.failing if search.counts.shrinks == counts.shrinks else None
        find = partial(self._property_frame, stopped.raw_registers, result, runs, is_of_call)
        title = "Property failed"
        if counts.shrinks:
            title += f" after {counts.shrinks} shrink{'s' * (counts.shrinks > 1)}"
        return Observed(Failure(title, verdict.lines, stopped.thread_id, 0, find), writes)

    def _property_frame(
        self,
        registers: Registers,
        result: int,
        runs: range | None,
        is_of_call: bool,
        memory: Memory,
    ) -> Focus:
        if not is_of_call:
            return Focus(notes=(_NO_CALL,))
        if not has_history(self._program):
            return Focus(notes=(f"the property's frame cannot be shown; {_NEEDS_PROBES}",))
        if runs is not None and not runs:
            return Focus(notes=(_NO_PROBES,))
        inspector = self._inspector(memory)
        history = runs and self._history(StoppedThread(self._unwinder, memory, registers), runs)
        if not history:
            return Focus(notes=(_TOO_LONG,))
        shown = list(verdicts.shown_values(inspector.closure(result)))
        return focus.property_call(history, inspector, shown) or Focus(notes=(_NOT_FOUND,))

    def _history(self, stopped: StoppedThread, window: range | None = None) -> ThreadHistory | None:
        if not has_history(self._program):
            return None
        inspector, thread = self._inspector(stopped.memory), stopped.thread_id
        try:
            return ThreadHistory(inspector, self._catalogue, thread, stopped.stack, 0, window)
        except InspectError:  # It has nothing of this thread, or of these runs.
            return None

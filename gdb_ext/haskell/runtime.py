"""GHC's runtime within one program: joins frames, values, threads, exceptions and steps.

A backtrace needs only the unwinder, so the other rooms are imported when they are first used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from importlib import import_module
from itertools import takewhile
from typing import TYPE_CHECKING

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.doctor import VARIABLES_ADVICE
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.index_schema import LANGUAGE_NAME, has_recorded_variables, is_haskell
from gdb_ext.haskell.names import labels
from gdb_ext.haskell.rts import layout
from gdb_ext.index.schema import Origin
from gdb_ext.model.describe import Description
from gdb_ext.model.frames import Frame, Segment, Site
from gdb_ext.model.image import Program
from gdb_ext.model.language import Report
from gdb_ext.model.memory import Memory

if TYPE_CHECKING:
    from gdb_ext.haskell.stepping.reach import ReachFinder
    from gdb_ext.haskell.stepping.site_maps import SiteMaps
    from gdb_ext.haskell.values.inspector import Inspector
    from gdb_ext.haskell.values.program_cache import ProgramCache
    from gdb_ext.heap.access import HeapAccess
    from gdb_ext.model.exceptions import RaiseFilter, RaiseWatcher
    from gdb_ext.model.failures import FailureWatcher
    from gdb_ext.model.past import PastAccess
    from gdb_ext.model.sandbox import Trials
    from gdb_ext.model.stepping import Mode, Reach, Step
    from gdb_ext.model.threads import Cause, Surroundings, ThreadList
    from gdb_ext.model.values import Value
    from gdb_ext.model.variables import Contents, Origins, Reading
    from gdb_ext.model.watching import Found, Tracker


class HaskellRuntime:
    locations = None  # gdb's own `break` needs no help.
    freed_stacks = None  # Every thread has ended before the runtime frees its memory.

    def __init__(self, program: Program, report: Report) -> None:
        self.program = program
        self.unwinder = HaskellUnwinder(program)
        self.threads = _Threads(self)
        self.exceptions = _Exceptions(self)
        self.names = _Names(self)
        self.variables = _Variables(self)
        self.watching = _Watching(self)
        self.history = _CostCentres(self.unwinder) if self.unwinder.is_profiling else None
        self._report = report
        self._c_callees: frozenset[int] | None = None

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        return self.unwinder.segment(memory, registers, interrupted, runtime_frames)

    def begin_step(self, mode: Mode, memory: Memory, registers: Registers, frame: Frame) -> Step:
        from gdb_ext.haskell.frames.stopped_thread import StoppedThread
        from gdb_ext.haskell.stepping.plans import HaskellStep

        start = StoppedThread(self.unwinder, memory, registers)
        callees = partial(self._callees, memory)
        if self.unwinder.namer.has_probes:
            from gdb_ext.haskell.stepping.probed_plans import ProbedStep

            return ProbedStep(mode, start, frame, self.inspector, callees, self.site_maps)
        return HaskellStep(mode, start, frame, self.inspector, callees, self._reach)

    def _reach(self, memory: Memory, registers: Registers) -> Reach | None:
        return self._reach_finder.search(memory, registers) if self._reach_finder else None

    @cached_property
    def _reach_finder(self) -> ReachFinder | None:
        from gdb_ext.haskell.stepping.reach import ReachFinder

        return ReachFinder.create(self.unwinder)

    @cached_property
    def site_maps(self) -> SiteMaps:
        from gdb_ext.haskell.stepping.site_maps import SiteMaps

        return SiteMaps(self.cache)

    @cached_property
    def past(self) -> PastAccess:
        from gdb_ext.haskell.history.access import HaskellPast

        return HaskellPast(self.unwinder, self.inspector, self.site_maps)

    def failure_watcher(self, earlier: FailureWatcher | None) -> FailureWatcher:
        from gdb_ext.haskell.failures.watcher import Watcher

        assert earlier is None or isinstance(earlier, Watcher)
        return Watcher(self.unwinder, self.inspector, self.site_maps, earlier)

    def value(self, memory: Memory, type_name: str, word: int) -> Value | None:
        return self.inspector(memory).variable(type_name, word)

    def caveats(self, addresses: Sequence[int]) -> list[str]:
        from gdb_ext.haskell.breakpoint_caveats import caveats

        return caveats(self.program, addresses)

    def inspector(self, memory: Memory) -> Inspector:
        from gdb_ext.haskell.library.registry import library_form, typed_form
        from gdb_ext.haskell.values.inspector import Inspector, Library

        if memory.unforced is not memory:
            return self._forcing_inspector(memory)
        library = Library(partial(library_form, report=self._report), typed_form)
        return Inspector(self.cache, self.unwinder.heap(memory), library)

    def _forcing_inspector(self, memory: Memory) -> Inspector:
        from gdb_ext.haskell.forcing.inspector import ForcingInspector
        from gdb_ext.model.sandbox import ForcingMemory

        assert isinstance(memory, ForcingMemory)
        inspector = memory.evaluators.get(LANGUAGE_NAME)
        if not isinstance(inspector, ForcingInspector):
            inspector = ForcingInspector(self.inspector(memory.unforced), self.unwinder, memory)
            memory.evaluators[LANGUAGE_NAME] = inspector
        return inspector

    def heap_access(self) -> HeapAccess:
        from gdb_ext.haskell.heap.access import HaskellHeap

        return HaskellHeap(self.unwinder, self.inspector)

    @cached_property
    def cache(self) -> ProgramCache:
        from gdb_ext.haskell.values.program_cache import ProgramCache

        return ProgramCache(self.program)

    def _callees(self, memory: Memory) -> frozenset[int]:
        from gdb_ext.haskell.stepping.c_callees import c_callees

        if self._c_callees is None:
            self._c_callees = c_callees(self.program, memory)
        return self._c_callees


class _CostCentres:
    title = "Cost-centre stack, which has the tail calls but folds recursion"

    def __init__(self, unwinder: HaskellUnwinder) -> None:
        self._unwinder = unwinder

    def calls(self, memory: Memory, registers: Registers) -> list[Description]:
        from gdb_ext.haskell.rts.cost_centres import cost_centres

        unwinder, heap = self._unwinder, self._unwinder.heap(memory)
        base = unwinder.c_stack_base(memory, registers[unwinder.arch.sp])
        if not base:
            return []
        thread, is_suspended = unwinder.thread_at(memory, registers, base)
        if is_suspended:
            stack = heap.field(thread, heap.layout.cost_stack)
        else:
            stack = memory.word(registers[unwinder.stg.base] + layout.REGISTER_COST_STACK)
        return [
            Description(f"{centre.module}.{centre.label} at {centre.span}")
            for centre in cost_centres(memory, stack)
        ]


class _Threads:
    def __init__(self, runtime: HaskellRuntime) -> None:
        self._runtime = runtime

    def is_scheduling(self, pc: int) -> bool:
        return self._runtime.unwinder.is_scheduling(pc)

    def prepare(self) -> None:
        for module in ("hangs.explain", "library.registry", "rts.scheduler"):
            import_module(f"gdb_ext.haskell.{module}")
        if load_scanner := self._runtime.unwinder.backend.load_scanner:
            load_scanner()

    def id_on(self, memory: Memory, registers: Registers) -> int | None:
        from gdb_ext.haskell.threads.thread import innermost_id

        return innermost_id(self._runtime.unwinder, memory, registers)

    def read(
        self,
        memory: Memory,
        os_threads: Mapping[int, Registers],
        around: Surroundings,
        runtime_frames: bool = False,
    ) -> ThreadList:
        from gdb_ext.haskell.threads.thread import Threads

        return Threads(
            self._runtime.unwinder,
            self._runtime.inspector(memory),
            os_threads,
            around,
            runtime_frames,
        )

    def explain(self, threads: ThreadList) -> list[Cause]:
        from gdb_ext.haskell.hangs.explain import explain
        from gdb_ext.haskell.threads.thread import Threads

        assert isinstance(threads, Threads)
        return explain(threads)

    def sender(self, threads: ThreadList, target: int, os_thread: int) -> str:
        from gdb_ext.haskell.hangs.sent_exceptions import sender_of
        from gdb_ext.haskell.threads.thread import Threads

        assert isinstance(threads, Threads)
        return sender_of(threads, target, os_thread)

    def is_idle(self, sites: Sequence[Site]) -> bool:
        program = self._runtime.program
        if program.is_within(sites, layout.COLLECTORS):
            return False
        if program.is_within(sites, layout.FATAL_FUNCTIONS):
            return False
        rowless = self._runtime.unwinder.synthetic_pc(labels.ROWLESS_WITHIN_C)
        above = takewhile(
            lambda site: site.pc == rowless or program.place(site.address) is None, sites
        )
        return program.is_within(list(above), layout.IDLE_FUNCTIONS)


class _Exceptions:
    pause_location = "stg_returnToSched"

    def __init__(self, runtime: HaskellRuntime) -> None:
        self._runtime = runtime

    def filter(self, argument: str) -> RaiseFilter:
        from gdb_ext.haskell.exceptions.filters import ExceptionFilter

        # A shared runtime is not loaded until the program starts.
        program = self._runtime.program if self._runtime.unwinder.has_runtime else None
        if program and not program.symbol("stg_raisezh"):
            raise InspectError(
                "The runtime's symbols are stripped, so exceptions cannot be caught."
            )
        return ExceptionFilter(argument, program)

    def watcher(self, earlier: RaiseWatcher | None, trials: Trials) -> RaiseWatcher:
        from gdb_ext.haskell.exceptions.raises import History, Watcher

        history = earlier.history if isinstance(earlier, Watcher) else History({}, {})
        return Watcher(self._runtime.unwinder, self._runtime.inspector, history)


class _Watching:
    def __init__(self, runtime: HaskellRuntime) -> None:
        self._runtime = runtime

    def find(self, value: Value) -> Found:
        from gdb_ext.haskell.watching.finding import find_variable

        return find_variable(value)

    def is_unevaluated(self, value: Value) -> bool:
        from gdb_ext.haskell.watching.finding import is_unevaluated

        return is_unevaluated(value)

    def tracker(self) -> Tracker:
        from gdb_ext.haskell.watching.tracker import HaskellTracker

        return HaskellTracker(self._runtime.unwinder, self._runtime.inspector)


class _Names:
    def __init__(self, runtime: HaskellRuntime) -> None:
        self._runtime = runtime

    def top_level(self, name: str) -> int | None:
        from gdb_ext.haskell.values.top_level import find_closure

        return find_closure(self._runtime.program, name)

    def origin_of(self, memory: Memory, value: Value) -> str:
        return self._runtime.inspector(memory).origin_of(value)


class _Variables:
    def __init__(self, runtime: HaskellRuntime) -> None:
        self.heap_pointer = runtime.unwinder.stg.hp
        self._runtime = runtime

    def read(self, memory: Memory, key: str, contents: Contents, origins: Origins) -> Reading:
        from gdb_ext.haskell.variables.reading import VariableReader

        inspector = self._runtime.inspector(memory)
        return VariableReader(inspector, self._runtime.cache, origins).read(key, contents)

    def stamp(self, memory: Memory) -> int:
        from gdb_ext.haskell.variables.stamps import current_stamp

        return current_stamp(self._runtime.program, memory)

    def advice(self, address: int) -> str:
        place = self._runtime.program.place(address)
        if place is None or place.origin < Origin.PROGRAM or not is_haskell(place.image):
            return ""
        if has_recorded_variables(place):
            return ""
        return f"to print variables by their source names, {VARIABLES_ADVICE}"

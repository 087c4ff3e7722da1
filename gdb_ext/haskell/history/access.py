"""Gives a debugger the past of a debug build. model/past.py has the interface."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions import rethrows
from gdb_ext.haskell.frames.stopped_thread import StoppedThread
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.history import replay
from gdb_ext.haskell.history.nan import new_nan
from gdb_ext.haskell.history.origins import Origins
from gdb_ext.haskell.history.sites import SiteCatalogue
from gdb_ext.haskell.history.thread_history import ThreadHistory, marks_on
from gdb_ext.haskell.history.timeline import Timeline
from gdb_ext.haskell.history.trace_log import TraceLog
from gdb_ext.haskell.history.trace_values import TraceValues
from gdb_ext.haskell.index_schema import has_probe_runtime
from gdb_ext.haskell.readers.site_table import NONE
from gdb_ext.haskell.rts import events, layout, marks
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.stepping.site_maps import SiteMaps
from gdb_ext.haskell.threads.thread import Threads
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.memory import Memory
from gdb_ext.model.past import Drained, History, NewNan, Origin, TraceReader, TraceRequest
from gdb_ext.model.threads import ThreadList
from gdb_ext.model.trace import Trace
from gdb_ext.model.values import Limits, Value

_MODULE = re.compile(r"[A-Z][\w']*(?:\.[A-Z][\w']*)*")
_BOX_HOMES = ("ghczmprim_GHCziTypes", "ghczminternal_GHCziInternalziTypes")


class HaskellPast:
    start_location = "fun_at_start"
    trace_location = marks.TRACE_TRAP
    drain_location = "fun_at_drain"
    lengths = range(16, events.MAX_LENGTH + 1)

    def __init__(
        self, unwinder: HaskellUnwinder, inspector: Callable[[Memory], Inspector], maps: SiteMaps
    ) -> None:
        self.program = unwinder.program
        self.unwinder = unwinder
        self.inspector = inspector
        self.catalogue = SiteCatalogue(self.program, maps)
        self.is_recorded = has_probe_runtime(self.program) and bool(
            self.program.symbol("fun_history_length")
        )

    def require(self) -> None:
        if not self.is_recorded:
            raise InspectError(
                "That needs a debug build: build with `fun-ghc`, without -O, -prof or -dynamic."
            )

    def history(self, memory: Memory, threads: ThreadList, thread: int | None) -> History:
        assert isinstance(threads, Threads)
        thread = thread or events.latest_thread(self.program, memory)
        if thread is None:
            raise InspectError("The history is empty: no code of the debug build has run yet.")
        own = next((other for other in threads.all if other.id == thread), None)
        pc = own.running.registers[self.program.arch.pc] if own and own.running else 0
        stack = own.stack if own else None
        return ThreadHistory(self.inspector(memory), self.catalogue, thread, stack, pc)

    def origin(self, threads: ThreadList, value: Value, history: History | None) -> Origin:
        assert isinstance(threads, Threads)
        assert history is None or isinstance(history, ThreadHistory)
        return Origins(threads.inspector, self.catalogue, history).of(value, threads)

    def forced_thunk(
        self, memory: Memory, registers: Registers, first_raise: Trace | None
    ) -> Origin | None:
        stopped = StoppedThread(self.unwinder, memory, registers)
        inspector = self.inspector(memory)
        origins = Origins(inspector, self.catalogue, None)
        if first_raise is None:
            return origins.being_forced(marks_on(inspector, stopped.stack))
        probed = (site.address for site in first_raise.sites if self.catalogue.has(site.address))
        address = next(probed, 0)
        exception = inspector.closure(registers[self.unwinder.stg.r1])
        recorded, _ = events.thread_events(self.program, memory, stopped.thread_id)
        timeline, raising = Timeline(inspector, self.catalogue), None
        timeline.start_with(replay.older_marks(recorded, ())[0])
        for event in recorded:
            if event.kind == events.Kind.RAISE and timeline.top and address:
                is_there = self.catalogue.at(timeline.top.site_word) is self.catalogue.at(address)
                if is_there and rethrows.is_same(exception, event.second, trusts_constants=True):
                    raising = timeline.top
            timeline.take(event)
        return origins.being_forced(raising.downwards()) if raising else None

    def new_nan(self, memory: Memory, registers: Registers) -> NewNan | None:
        stopped = StoppedThread(self.unwinder, memory, registers)
        return new_nan(self.inspector(memory), self.catalogue, stopped)

    def _starts(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[int, str]]:
        """Yield where `break` stops for each name of a binding, and the binding's full name."""
        for _, index, bias in self.program.indexed():
            for linked, name in index.targets():
                address = linked + bias
                if is_wanted(name) and self.catalogue.has(address):
                    if self.catalogue.at(address).call_stop == address:
                        yield address, self.catalogue.at(address).name

    def functions(self, pattern: str) -> dict[int, str]:
        found = dict(self._starts(pattern.__eq__))
        # `break` leaves a short name such as `main` to C, if that has it.
        found = found or dict(self._starts(lambda name: name.endswith(f".{pattern}")))
        if found:
            return found
        is_module = _MODULE.fullmatch(pattern)
        wanted = f"{pattern}.[!A-Z]*" if is_module else pattern
        for address, name in self._starts(lambda name: fnmatchcase(name, wanted)):
            site = self.catalogue.at(address)
            binding = site.table.places[site.place.binding]
            is_function = bool(binding.parameters) or site.site.is_action
            if is_function and not (is_module and binding.parent != NONE):
                found[address] = name
        if not found:
            what = "a module" if is_module else "a function"
            raise InspectError(f'"{pattern}" is not {what} of the debug build.')
        return found

    def trace_reader(self, memory: Memory, earlier: TraceReader | None) -> TraceReader:
        if isinstance(earlier, _Reader):
            earlier.past = self
            return earlier
        return _Reader(self, memory)

    def settings(
        self, memory: Memory, requests: Sequence[TraceRequest], wants_nan: bool
    ) -> Mapping[int, tuple[bytes, bytes]]:
        flags: dict[int, int] = {}
        for request in requests:
            is_urgent = request.test is not None or request.stops
            for start in request.functions:
                address = self.catalogue.at(start).address + marks.SITE_RESULTS
                flags[address] = flags.get(address, marks.TRACED) | marks.URGENT * is_urgent
        writes = {}
        for address, wanted in flags.items():
            plain = memory.unsigned(address, 1) & ~(marks.TRACED | marks.URGENT)
            writes[address] = bytes([plain | wanted]), bytes([plain])
        symbol = self.program.symbol
        if requests:
            writes[symbol("fun_is_tracing")] = _word(1), _word(0)
        if wants_nan:
            tables = (
                max(symbol(f"{home}_{box}zh_con_info") for home in _BOX_HOMES) for box in "DF"
            )
            writes[symbol("fun_nan_tables")] = b"".join(map(_word, tables)), bytes(2 * WORD)
        return writes

    def length_writes(self, memory: Memory, length: int) -> Mapping[int, bytes]:
        """The ring changes as a thread is resumed. A heap limit of zero has each pause for that."""
        writes = {self.program.symbol("fun_history_length"): _word(length)}
        for recorder in events.recorders(self.program, memory):
            if recorder.first and recorder.end - recorder.first != length * events.EVENT_BYTES:
                writes[recorder.registers + layout.REGISTER_HEAP_LIMIT] = _word(0)
        return writes


def _word(number: int) -> bytes:
    return number.to_bytes(WORD, "little")


class _Reader:
    def __init__(self, past: HaskellPast, memory: Memory) -> None:
        self.past = past
        recorders = events.recorders(past.program, memory)
        self._read = dict(enumerate(recorder.written for recorder in recorders))
        self._logs: dict[str, TraceLog] = {}

    def drain(
        self, memory: Memory, registers: Registers, requests: Sequence[TraceRequest], limits: Limits
    ) -> Drained:
        past = self.past
        is_at_trap = registers.get(past.program.arch.pc) == past.program.symbol(marks.TRACE_TRAP)
        trapped = registers.get(past.unwinder.stg.base) if is_at_trap else None
        lists = []
        for number, recorder in enumerate(events.recorders(past.program, memory)):
            first = max(self._read.get(number, 0), recorder.written - events.RECORD_COUNT)
            records = events.records_of(memory, recorder, first)
            # The thread of an urgent record is on its way to the trap, and may have to stop there.
            if records and _is_urgent(records[-1]) and recorder.registers != trapped:
                records.pop()
            self._read[number] = first + len(records)
            lists.append(records)
        values = TraceValues(past.inspector(memory), limits)
        sinks = dict.fromkeys(request.sink for request in requests)
        self._logs = {sink: self._logs.get(sink) or TraceLog() for sink in sinks}
        merged = lists[0] if len(lists) == 1 else list(heapq.merge(*lists))
        drained = Drained({}, [], None)
        for sink, log in self._logs.items():
            log.begin(past.catalogue, values, [one for one in requests if one.sink == sink])
            for record in merged:
                log.take(record)
            # After its trap, the runtime comes back before it collects or does I/O.
            if log.stops or not is_at_trap:
                log.flush()
            drained.lines[sink] = log.lines
            drained.stops.extend(log.stops)
            if log.stops:
                drained = drained._replace(returned=log.returned)
        return drained


def _is_urgent(record: events.Record) -> bool:
    is_trapping = record.kind in (events.Kind.PUSH, events.Kind.MOVE, events.Kind.EXIT)
    return is_trapping and bool(record.flags & marks.IS_URGENT)

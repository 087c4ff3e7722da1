"""GHC's runtime within one program: from a thread's registers to its Haskell frames."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.errors import DECODING_ERRORS, BadDataError, InspectError
from gdb_ext.haskell.doctor import layout_of
from gdb_ext.haskell.frames.visible_frames import NOTHING, FrameNamer
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.foreign_calls import SuspendedCalls
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTables
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.x86_64.stg_run import (
    RESERVED_C_STACK,
    SCHEDULER,
    STG_RETURN,
    STG_RUN_FRAME,
    stg_run_stack_use,
)
from gdb_ext.index.reader import Origin
from gdb_ext.model import c_unwinder
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.frames import Batch, Frame, Kind, Segment, Site
from gdb_ext.model.image import Place, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Mode, Step
from gdb_ext.model.values import Value

if TYPE_CHECKING:
    from gdb_ext.haskell.values.inspector import Inspector, Knowledge

_MAX_C_ARGUMENT_WORDS = 128
_RBP, _RSP = 6, 7
_MOVES_SP = b"\x48\x83\xc5"  # add $n, %rbp


class HaskellRuntime:
    _first_frame = staticmethod(stack.first_frame)

    def __init__(self, program: Program) -> None:
        self.program = program
        self.tables = InfoTables(lambda address: program.place(address) is not None)
        self.namer = FrameNamer(program)
        hosts = [
            (index.facts, bias)
            for _, index, bias in program.indexed()
            if index.facts.get("stg_run")
        ]
        self.facts, bias = hosts[0] if hosts else ({}, 0)
        self._stg_run = self.facts.get("stg_run", 0) + bias
        self.threaded = "thr" in self.facts.get("way", "").split("_")
        self.layout = layout_of(self.facts)
        self.c_callees: frozenset[int] | None = None  # Found by the first step that needs them.
        self._knowledge: Knowledge | None = None
        self._returns_from_stg_run: dict[int, bool] = {}
        self._rows: dict[int, list[cfi.Row]] = {}
        self._stopped: tuple[Heap, SuspendedCalls] | None = None

    def heap(self, memory: Memory) -> Heap:
        return self._state(memory)[0]

    def _state(self, memory: Memory) -> tuple[Heap, SuspendedCalls]:
        if self._stopped is None or self._stopped[0].memory is not memory:
            heap = Heap(memory, self.tables, self.layout)
            self._stopped = heap, SuspendedCalls(heap, self.threaded)
        return self._stopped

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, plumbing: bool
    ) -> Segment | None:
        pc = registers["rip"]
        if not self._stg_run:
            return None
        site = Site(pc, Kind.RUNNING if interrupted else Kind.RETURN)
        # StgRun's own unwind rows are wrong while it builds and removes its frame.
        if (used := stg_run_stack_use(pc - self._stg_run)) is not None:
            base = registers["rsp"] + used - STG_RUN_FRAME
            saved = self._stg_run + STG_RETURN - 8 <= pc and used > 0
            caller = self._caller(memory, registers, base, saved, plumbing)
            return Segment(registers["rsp"], [Batch([site], [0], 0)], caller)
        place = self.program.place(site.address)
        if place is None or not (base := self.c_stack_base(memory, registers["rsp"])):
            return None
        batches = self._batches(memory, registers, site, base, plumbing)
        caller = self._caller(memory, registers, base, True, plumbing)
        return Segment(base, batches, caller, self._stg_run + STG_RETURN)

    def begin_step(self, mode: Mode, memory: Memory, registers: Registers, frame: Frame) -> Step:
        from gdb_ext.haskell.stepping.plans import HaskellStep

        return HaskellStep(self, mode, memory, registers, frame)

    def value(self, memory: Memory, type_name: str, word: int) -> Value | None:
        return self.inspector(memory).variable(type_name, word)

    def inspector(self, memory: Memory) -> Inspector:
        from gdb_ext.haskell.values.inspector import Inspector, Knowledge

        self._knowledge = self._knowledge or Knowledge(self.program)
        return Inspector(self._knowledge, self.heap(memory))

    def top_level(self, memory: Memory, name: str) -> tuple[int, str] | None:
        from gdb_ext.haskell.values.top_level import find_closure, may_be_collected

        closure = find_closure(self.program, name)
        if closure is None:
            return None
        is_doubtful = may_be_collected(self.program, self.heap(memory), closure)
        return (
            closure,
            "uncertain: the collector may have freed this value since it was computed"
            * is_doubtful,
        )

    def origin_of(self, value: Value) -> str:
        from gdb_ext.haskell.values.closure import Closure

        try:
            known = (
                value.inspector.provenance(value.table.address)
                if isinstance(value, Closure)
                else None
            )
        except BadDataError:
            return ""
        site = f", allocated at {known.span}" if known and known.span else ""
        return f"of type {known.type}{site}" if known and known.type else ""

    def collections(self, memory: Memory) -> int:
        """How often the heap has been collected. While that stays the same, nothing moves."""
        from gdb_ext.haskell.rts.thread_list import generations

        try:
            return sum(
                memory.unsigned(each + layout.GENERATION_COLLECTIONS, 4)
                for each in generations(self.program, memory)
            )
        except InspectError:
            return -1

    def c_stack_base(self, memory: Memory, rsp: int) -> int:
        """The rsp that StgRun gave to Haskell code, which lowers it only to call C."""
        try:
            for base in range(rsp, rsp + WORD * _MAX_C_ARGUMENT_WORDS, WORD):
                if self._follows_call_of_stg_run(memory, memory.word(base + STG_RUN_FRAME)):
                    return base
        except BadDataError:
            pass
        return 0

    def _follows_call_of_stg_run(self, memory: Memory, address: int) -> bool:
        if address not in self._returns_from_stg_run:
            if self.program.mapping_at(address) != self.program.mapping_at(self._stg_run):
                return False
            try:
                target = address + memory.signed(address - 4, 4)
                self._returns_from_stg_run[address] = 0 <= self._stg_run - target <= 4
            except BadDataError:
                return False
        return self._returns_from_stg_run[address]

    def _caller(
        self, memory: Memory, registers: Registers, base: int, saved: bool, plumbing: bool
    ) -> Registers | None:
        """The scheduler's frame or, unless plumbing is wanted, the first one outside it."""
        caller = {name: registers[name] for name in c_unwinder.PRESERVED if name in registers}
        try:
            if saved:
                values = memory.words(base + RESERVED_C_STACK, len(c_unwinder.CALLEE_SAVED))
                caller.update(zip(c_unwinder.CALLEE_SAVED, values, strict=True))
            caller.update(rip=memory.word(base + STG_RUN_FRAME), rsp=base + STG_RUN_FRAME + WORD)
        except BadDataError:
            return None
        while not plumbing and (older := c_unwinder.caller_of(self.program, memory, caller, False)):
            caller = older[0]
            if not self.is_scheduling(caller["rip"]):
                break
        return caller

    @cached_property
    def _scheduler(self) -> list[range]:
        return [self.program.symbol_extent(name) for name in SCHEDULER]

    def _batches(
        self, memory: Memory, registers: Registers, site: Site, base: int, plumbing: bool
    ) -> Iterator[Batch]:
        first = self.namer.code(site)
        try:
            _, callers = self.walk(memory, registers, base)
        except BadDataError as error:
            yield Batch(list(first.sites), [0] * len(first.sites), 0, str(error))
        else:
            yield from self.namer.batches(
                self.heap(memory), callers.runs(), first, callers.sp, plumbing
            )

    def batches_of(
        self, heap: Heap, frames: stack.Stack, first: Site | None = None, plumbing: bool = False
    ) -> Iterator[Batch]:
        """The visible frames of a stack, after that of the code which is running on it, if any."""
        shown = self.namer.code(first) if first else NOTHING
        return self.namer.batches(heap, frames.runs(), shown, frames.sp, plumbing)

    def is_scheduling(self, pc: int) -> bool:
        """Whether a C frame is one of those from which the scheduler is entered."""
        return any(pc - 1 in extent for extent in self._scheduler)

    def walk(self, memory: Memory, registers: Registers, base: int) -> tuple[int, stack.Stack]:
        """The thread whose code has these registers, and the stack of that code's callers."""
        thread, chunk, start = self._callers_start(memory, registers, base)
        return thread, stack.Stack(self.heap(memory), chunk, start)

    def _callers_start(
        self, memory: Memory, registers: Registers, base: int
    ) -> tuple[int, stack.Chunk, int]:
        heap = self.heap(memory)
        if mismatch := self.facts["layout_mismatch"]:
            raise BadDataError(f"this runtime's layout is not known: {mismatch}")
        thread, is_suspended = self.thread_at(memory, registers, base)
        chunk = stack.top_chunk(heap, thread)
        sp = registers["rbp"]
        if is_suspended or sp % WORD or not chunk.start <= sp < chunk.end:
            sp = chunk.sp  # The runtime has moved the stack, or has yet to load Sp.
        place = self.program.place(registers["rip"])
        size = self._own_bytes(place, registers["rip"]) if place else None
        start, is_exact = self._first_frame(
            heap, sp, chunk.end, None if size is None else sp + size
        )
        if not is_exact and place and start < chunk.end:
            start += self._own_frame_bytes(memory, place, registers["rip"], memory.word(start))
        return thread, chunk, start

    def thread_at(self, memory: Memory, registers: Registers, base: int) -> tuple[int, bool]:
        """The thread that the code at `base` runs, and whether it is suspended in a call to C."""
        heap, calls = self._state(memory)
        capability = registers["r13"] - layout.CAPABILITY_REGISTERS
        if registers["rsp"] != base:
            if thread := calls.thread(capability, registers.get("fs_base", 0), base):
                return thread, True
        pointer = memory.word(registers["r13"] + layout.REGISTER_CURRENT_TSO)
        if thread := heap.find(pointer, ClosureType.TSO):
            return thread, False
        raise BadDataError("the runtime is switching threads, and holds none at this instruction")

    def _own_bytes(self, place: Place, pc: int) -> int | None:
        """How far above Sp the caller's frame is, by the unwind rows of the procedure at `pc`."""
        if place.entry not in self._rows:
            self._rows[place.entry] = _unwind_rows(place)
        size = None
        for address, cfa, _ in self._rows[place.entry]:
            if address <= pc - place.bias and isinstance(cfa, tuple) and cfa[0] == _RBP:
                size = cfa[1]
        return size

    def _own_frame_bytes(self, memory: Memory, place: Place, pc: int, return_address: int) -> int:
        """The size of the frame on top, if the running procedure pushed it for itself."""
        if not place.entry <= return_address < place.end or not place.symbol:
            return 0
        is_own = return_address <= pc or _MOVES_SP in memory.read(place.entry, pc - place.entry)
        table = self.tables.table(memory, return_address)
        if (
            not is_own
            or table is None
            or table.type not in (ClosureType.RET_SMALL, ClosureType.RET_BIG)
        ):
            return 0
        return WORD * self.tables.frame_size(memory, return_address)


def _unwind_rows(place: Place) -> list[cfi.Row]:
    offset = place.index.column("unwind_rows_at")[place.routine]
    if not offset or place.origin != Origin.SOURCE:
        return []
    try:
        rows = cfi.debug_frame_entry(place.image.debug, offset).rows
    except DECODING_ERRORS:
        return []
    # Around a C call, GHC describes rsp and wrongly resets Sp's offset, which has not changed.
    repaired = rows[:1]
    for before, row in itertools.pairwise(rows):
        touches_rsp = row.rules.get(_RSP) != before.rules.get(_RSP)
        keeps_offset = touches_rsp or row.cfa == before.cfa
        repaired.append(row._replace(cfa=repaired[-1].cfa) if keeps_offset else row)
    return repaired

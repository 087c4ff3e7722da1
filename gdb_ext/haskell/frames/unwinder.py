"""From the registers of an OS thread to the frames of the Haskell thread that it runs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.frames.unwind_rows import bytes_taken, unwind_rows
from gdb_ext.haskell.frames.visible_frames import NOTHING, FrameNamer
from gdb_ext.haskell.index_schema import haskell_files, no_facts
from gdb_ext.haskell.names import labels
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.foreign_calls import SuspendedCalls
from gdb_ext.haskell.rts.heap import ChunkDepths, Heap
from gdb_ext.haskell.rts.info_tables import InfoTables
from gdb_ext.haskell.rts.layout import WORD, ClosureType, has_way, layout_of
from gdb_ext.haskell.rts.marks import HOOK_PREFIX
from gdb_ext.haskell.rts.thread_list import collections, why_blocked
from gdb_ext.haskell.saved_registers import without_false_base
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import Batch, FrameKind, Segment, Site
from gdb_ext.model.image import Place, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer

_MAX_C_ARGUMENT_WORDS = 128
_NO_STACK_POINTER = (
    "its unsafe call keeps the stack pointer in a register, and reading that would interrupt a "
    "system call"
)


class HaskellUnwinder:
    """Unwinds Haskell code.

    In this class, `base` is the C stack pointer that StgRun gave to the Haskell code.
    """

    _first_frame = staticmethod(stack.first_frame)
    _shows_paused_thread = True

    def __init__(self, program: Program) -> None:
        self.program = program
        self.arch = program.arch
        self.backend = backend_for(self.arch)
        self.stg = self.backend.registers
        self._dwarf_sp = self.arch.dwarf_registers.index(self.stg.sp)
        self.tables = InfoTables(program.has_routine_at, self.backend.code_alignment)
        self.namer = FrameNamer(program)
        runtimes = ((facts, bias) for _, facts, bias in haskell_files(program) if facts["stg_run"])
        self._facts, bias = next(runtimes, (no_facts(), 0))
        self.stg_run = self._facts["stg_run"] + bias
        # Where a thread goes to give control back to the scheduler.
        self.stg_return = self.stg_run + self.backend.stg_run.RETURN_OFFSET
        self.has_runtime = bool(self.stg_run)
        self.is_profiling = has_way(self._facts, "p")
        self.threaded = has_way(self._facts, "thr")
        self.layout = layout_of(self._facts)
        self._returns_from_stg_run: dict[int, bool] = {}
        self._rows: dict[int, list[cfi.UnwindRow]] = {}
        self._depths: tuple[int, ChunkDepths] = -1, {}
        self._stopped: tuple[Heap, SuspendedCalls] | None = None

    def heap(self, memory: Memory) -> Heap:
        return self._state(memory)[0]

    def _state(self, memory: Memory) -> tuple[Heap, SuspendedCalls]:
        """Return the readers for one stop of the process. Each stop has a new `Memory`."""
        if self._stopped is None or self._stopped[0].memory is not memory:
            heap = Heap(memory, self.tables, self.layout, partial(self._chunk_depths, memory))
            self._stopped = heap, SuspendedCalls(self.arch, heap, self.threaded)
        return self._stopped

    def _chunk_depths(self, memory: Memory) -> ChunkDepths:
        """Return the cache of the chunks' depths, which holds until the next collection."""
        count = collections(self.program, memory)
        if count < 0 or count != self._depths[0]:
            self._depths = count, {}
        return self._depths[1]

    def require_known_layout(self) -> None:
        if mismatch := self._facts["layout_mismatch"]:
            raise BadDataError(f"this runtime's layout is not known: {mismatch}")

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        """Return the frames that start at some registers; None if they are for C to unwind."""
        if not self.has_runtime or self.arch.sp not in registers:
            return None
        pc, c_stack = registers[self.arch.pc], registers[self.arch.sp]
        site = Site(pc, FrameKind.RUNNING if interrupted else FrameKind.RETURN)
        if within := self.backend.stg_run.frame_within(pc - self.stg_run, c_stack):
            # The thread's state is saved here, so it is shown beneath the scheduler.
            keeps_scheduler = runtime_frames or (interrupted and self._shows_paused_thread)
            caller = self._caller(memory, registers, *within, keeps_scheduler)
            return Segment(c_stack, [Batch([site], [0], 0)], caller)
        place = self.program.place(site.address)
        if place is None:
            # With runtime frames, the walk passes through the scheduler beneath running code too.
            may_be_paused = self._shows_paused_thread and not runtime_frames
            if may_be_paused and any(site.address in extent for extent in self._scheduler_callers):
                return self._paused(memory, registers, site)
            return self._rowless(memory, registers, site)
        if not (base := self.c_stack_base(memory, c_stack)):
            return None
        if not interrupted and c_stack == base and self._is_in_bare_call(memory, registers):
            registers = without_false_base(self.program, self.heap(memory), self.stg, registers)
        if not interrupted and not registers.keys() >= {self.stg.base, self.arch.thread_pointer}:
            registers = self._recovered(memory, registers, base)
        if self.stg.base not in registers:
            return None
        batches = self._batches(memory, registers, site, base, runtime_frames)
        caller = self._caller(memory, registers, base, True, runtime_frames)
        return Segment(
            base, batches, caller, self.stg_return, (self.stg.base,), registers=registers
        )

    def synthetic_pc(self, label: str) -> int:
        return self.stg_run + self.backend.stg_run.SYNTHETIC_PCS[label]

    def _recovered(self, memory: Memory, registers: Registers, base: int) -> Registers:
        from gdb_ext.haskell.frames.sleeping_caller import with_runtime_registers

        try:
            recovered = with_runtime_registers(
                self.arch, self.heap(memory), registers, base, self.threaded
            )
        except BadDataError:
            return registers
        return recovered or registers

    def _rowless(self, memory: Memory, registers: Registers, site: Site) -> Segment | None:
        """Return a C frame of the runtime's file that has no unwind rows, and its caller."""
        program = self.program
        if program.mapping_at(site.address) != program.mapping_at(self.stg_run):
            return None
        if c_unwinder.has_rows(program, site.address) or site.pc in program.symbol_extent("_start"):
            return None
        if (scanner := self.backend.scanner) is None:
            return None
        returns = partial(self._follows_call_of_stg_run, memory)
        caller = scanner.haskell_caller(program, self.heap(memory), registers, returns)
        c_stack = registers[self.arch.sp]
        if c_caller := self._c_caller_of_rowless(memory, registers, caller):
            # A profile would take the label for a frame of the runtime's Haskell code.
            marks = [labels.ROWLESS_WITHIN_C] if self._shows_paused_thread else []
            batches = [self._c_frame(site, *marks)]
            return Segment(c_stack, batches, c_caller, skips_c_frames=True, starts_in_c=True)
        if caller is None:
            return None
        batches = [self._c_frame(site, labels.ROWLESS_C)]
        return Segment(c_stack, batches, caller, skips_c_frames=True)

    def _c_caller_of_rowless(
        self, memory: Memory, registers: Registers, haskell_caller: Registers | None
    ) -> Registers | None:
        """Return the C function that called code without unwind rows, if the walk should use it.

        That walk loses the registers that Haskell code needs, unless it is in a safe call. So above
        Haskell code it is used only within a collection, which `performGC` starts by such a call.
        """
        from gdb_ext.model.rowless_frames import caller_chain

        below = haskell_caller[self.arch.sp] if haskell_caller else None
        found = caller_chain(self.program, memory, registers, below)
        if found is None or self._follows_call_of_stg_run(memory, found.caller[self.arch.pc]):
            return None
        if haskell_caller and not self.program.is_within(found.sites, layout.COLLECTORS):
            return None
        return found.caller

    def _c_frame(self, site: Site, *marks: str) -> Batch:
        """Return a frame of C, followed by a synthetic frame for each of some labels."""
        sites = [site if site.kind is FrameKind.RUNNING else site._replace(kind=FrameKind.NATIVE)]
        sites += [Site(self.synthetic_pc(label), FrameKind.RETURN) for label in marks]
        return Batch(sites, [0] * len(sites), 0)

    def _paused(self, memory: Memory, registers: Registers, site: Site) -> Segment | None:
        """Return a frame of the scheduler's entry, followed by the thread that it has in hand."""
        from gdb_ext.haskell.rts.scheduler import Entry, paused_thread

        heap, c_stack = self.heap(memory), registers[self.arch.sp]
        try:
            self.require_known_layout()
            pointer = registers.get(self.arch.thread_pointer, -1) if self.threaded else None
            is_worker = site.address in self.program.symbol_extent(layout.WORKER_ENTRY)
            entry = Entry(registers.values(), c_stack, pointer, is_worker)
            thread, is_inferred = paused_thread(self.program, heap, entry)
            if not thread:
                return None
            frames = stack.saved_stack(heap, thread)
            is_waiting = why_blocked(heap, thread) != layout.NOT_BLOCKED
        except BadDataError:
            return None
        label = labels.LIKELY_PAUSED if is_inferred else labels.PAUSED
        if is_waiting:
            label = labels.WAITING
        batches = chain([self._c_frame(site, label)], self.batches_of(heap, frames))
        caller = self._outside_scheduler(memory, registers, site.kind is FrameKind.RUNNING)
        return Segment(c_stack, batches, caller, self.stg_return, starts_in_c=True)

    def c_stack_base(self, memory: Memory, c_stack: int) -> int:
        """Return `base`, or zero. Haskell code goes below it only for the arguments of a C call."""
        frame_size = self.backend.stg_run.FRAME_SIZE
        try:
            for base in range(c_stack, c_stack + WORD * _MAX_C_ARGUMENT_WORDS, WORD):
                address = memory.word(base + frame_size) & self.arch.return_address_mask
                if self._follows_call_of_stg_run(memory, address):
                    return base
        except BadDataError:
            pass
        return 0

    def _follows_call_of_stg_run(self, memory: Memory, address: int) -> bool:
        known = self._returns_from_stg_run
        if address not in known:
            if self.program.mapping_at(address) != self.program.mapping_at(self.stg_run):
                return False
            hook = self.namer.has_probes and self.program.symbol(f"{HOOK_PREFIX}StgRun")
            called = hook or self.stg_run
            try:
                known[address] = self.backend.stg_run.follows_call_of(memory, address, called)
            except BadDataError:
                return False
        return known[address]

    def _caller(
        self, memory: Memory, registers: Registers, base: int, saved: bool, runtime_frames: bool
    ) -> Registers | None:
        """Return the scheduler's frame if runtime frames are wanted, else the first beyond it."""
        try:
            caller = self.backend.stg_run.caller_registers(
                memory, registers, base, saved, self.stg_run
            )
        except BadDataError:
            return None
        return caller if runtime_frames else self._outside_scheduler(memory, caller)

    def _outside_scheduler(
        self, memory: Memory, registers: Registers, interrupted: bool = False
    ) -> Registers:
        levels = Tracer(self.program, (), memory).levels(registers, interrupted)
        for level in islice(levels, 1, None):
            registers = level.registers
            if not self.is_scheduling(level.site.pc):
                break
        return registers

    @cached_property
    def _scheduler_callers(self) -> list[range]:
        return [self.program.symbol_extent(name) for name in layout.SCHEDULER_CALLERS]

    @cached_property
    def _scheduler(self) -> list[range]:
        return [self.program.symbol_extent(name) for name in layout.SCHEDULER_ENTRIES]

    def is_scheduling(self, pc: int) -> bool:
        """Return whether a C frame is one of those from which the scheduler is entered."""
        return any(pc - 1 in extent for extent in self._scheduler)

    def _batches(
        self, memory: Memory, registers: Registers, site: Site, base: int, runtime_frames: bool
    ) -> Iterator[Batch]:
        try:
            callers = self.callers(memory, registers, base)
        except BadDataError as error:
            yield self._alone(site, error)
        else:
            yield from self.batches_of(self.heap(memory), callers, site, runtime_frames)

    def _alone(self, site: Site, error: InspectError) -> Batch:
        """Return the one frame of running code whose callers cannot be read."""
        sites = self.namer.code(site).sites
        return Batch(list(sites), [0] * len(sites), 0, str(error))

    def batches_of(
        self,
        heap: Heap,
        frames: stack.Stack,
        first: Site | None = None,
        runtime_frames: bool = False,
    ) -> Iterator[Batch]:
        """Yield the visible frames of a stack, after that of the code running on it, if any."""
        shown = self.namer.code(first) if first else NOTHING
        return self.namer.batches(heap, frames.runs(), shown, frames.sp, runtime_frames)

    def callers(self, memory: Memory, registers: Registers, base: int) -> stack.Stack:
        """Return the stack of the callers of the code that has these registers."""
        _, chunk, sp = self._top(memory, registers, base)
        return stack.Stack(self.heap(memory), chunk, self._start_in(memory, registers, chunk, sp))

    def _top(self, memory: Memory, registers: Registers, base: int) -> tuple[int, stack.Chunk, int]:
        """Return the thread, its newest chunk, and its stack pointer."""
        self.require_known_layout()
        thread, is_suspended = self.thread_at(memory, registers, base)
        if not is_suspended and self.stg.sp not in registers:
            raise BadDataError(_NO_STACK_POINTER)
        chunk, sp = stack.top_chunk(self.heap(memory), thread), registers.get(self.stg.sp, 0)
        if is_suspended or sp % WORD or not chunk.start <= sp < chunk.end:
            sp = chunk.sp  # The runtime has moved the stack, or has yet to load Sp.
        return thread, chunk, sp

    def _start_in(self, memory: Memory, registers: Registers, chunk: stack.Chunk, sp: int) -> int:
        """Return the address of the first frame beyond the running procedure's slots."""
        heap, pc = self.heap(memory), registers[self.arch.pc]
        place = self.program.place(pc)
        size = self._bytes_taken(place, pc) if place else None
        expected = None if size is None else sp + size
        start, is_exact = self._first_frame(heap, sp, chunk.end, expected)
        if not is_exact and place and start < chunk.end:
            start += self._pushed_frame_bytes(memory, place, pc, memory.word(start))
        return start

    def thread_at(self, memory: Memory, registers: Registers, base: int) -> tuple[int, bool]:
        """Return the thread that the code at `base` runs, and whether it is in a safe C call."""
        heap, calls = self._state(memory)
        if registers[self.arch.sp] != base or self._is_in_bare_call(memory, registers):
            capability = registers[self.stg.base] - layout.CAPABILITY_REGISTERS
            if thread := calls.thread(capability, registers.get(self.arch.thread_pointer, 0), base):
                return thread, True
        pointer = memory.word(registers[self.stg.base] + layout.REGISTER_CURRENT_TSO)
        if thread := heap.find(pointer, ClosureType.TSO):
            return thread, False
        raise BadDataError("the runtime is switching threads, and holds none at this instruction")

    def _is_in_bare_call(self, memory: Memory, registers: Registers) -> bool:
        """Return whether code may have called C without taking any C stack, as LLVM's does."""
        if not self.arch.has_link_register:
            return False
        return c_unwinder.callee_before(self.program, memory, registers[self.arch.pc]) is not None

    def _bytes_taken(self, place: Place, pc: int) -> int | None:
        """Return how far above Sp the caller's frame is, by the procedure's unwind rows."""
        if place.entry not in self._rows:
            self._rows[place.entry] = unwind_rows(place)
        return bytes_taken(self._rows[place.entry], pc - place.bias, self._dwarf_sp)

    def _pushed_frame_bytes(
        self, memory: Memory, place: Place, pc: int, return_address: int
    ) -> int:
        """Return the size of the frame on top, if the running procedure pushed it for itself."""
        if not place.entry <= return_address < place.end or not place.symbol:
            return 0
        is_pushed = return_address <= pc
        if not is_pushed and (scanner := self.backend.scanner):
            is_pushed = scanner.may_move_sp(memory.read(place.entry, pc - place.entry))
        table = self.tables.table(memory, return_address)
        if is_pushed and table and table.type in (ClosureType.RET_SMALL, ClosureType.RET_BIG):
            return WORD * self.tables.frame_size(memory, return_address)
        return 0

"""Haskell's part in a profile: an unwinder for samples, and which C functions are the runtime's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.frames.visible_frames import NOTHING
from gdb_ext.haskell.index_schema import facts_of, is_probe_code
from gdb_ext.haskell.profiling.collector.watch import CollectorWatch
from gdb_ext.haskell.profiling.dictionary_watch import DictionaryWatch
from gdb_ext.haskell.profiling.specialisation_advice import advice_lines
from gdb_ext.haskell.profiling.stack_copier import StackCopier
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.marks import HOOK_PREFIX, HOOKED
from gdb_ext.haskell.rts.thread_list import label_of
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.program_cache import ProgramCache
from gdb_ext.index.schema import Origin
from gdb_ext.model.frames import Batch, FrameKind, Segment, Site
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.profile import TOO_DEEP, Activity, ProfileStack, SampledMemory, Stage

# Looking for dictionaries costs as much as the rest of a sample, and a long run needs few looks.
_ALWAYS_EXAMINED, _THEN_ONE_IN = 30, 6
_MANY_FRAMES = 30  # A shorter run of frames is named whole, without dropping repeats.
_BOTTOM_FRAMES = 4  # The handler that every thread starts in is known by these last frames.
_UPDATE = ClosureType.UPDATE_FRAME
# A guess at the first frame is accepted if this many frames follow it within the window.
_WINDOW_BYTES, _CONVINCING_FRAMES = 64 * WORD, 8

# The runtime is written in C, so its time is told from foreign time by these functions.
_COLLECTOR_ENTRY = "GarbageCollect"
_COLLECTOR = (
    _COLLECTOR_ENTRY,
    "scheduleDoGC",
    "gcWorkerThread",
    "nonmovingConcurrentMark",
    "nonmovingMark_",
    "performGC",
)
# These C functions, and the runtime's Cmm code, mark where the runtime lies within a file.
_LANDMARKS = (*_COLLECTOR, "hs_main", "hs_init_ghc", "newCAF", "initTicker", "rts_lock", "allocate")
# After late decoding loses frames, a run of samples is decoded in the pause. Each loss doubles it.
_FIRST_EAGER_RUN, _LONGEST_EAGER_RUN = 50, 5000


class HaskellProfiling:
    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._runtimes: dict[Image, range] = {}
        self._watches: dict[Program, DictionaryWatch] = {}

    def unwinder(self, program: Program) -> SamplingUnwinder:
        self._watches[program] = DictionaryWatch(program)
        return SamplingUnwinder(program, self._depth, self._watches[program])

    def watch(self) -> CollectorWatch:
        return CollectorWatch()

    def activity_of(self, image: Image, function: str, address: int) -> Activity:
        if image not in self._runtimes:
            self._runtimes[image] = _runtime_within(image)
        if address not in self._runtimes[image]:
            return Activity.FOREIGN
        return Activity.COLLECTOR if function in _COLLECTOR else Activity.RUNTIME

    def hooked_by(self, function: str) -> str:
        hooked = function.removeprefix(HOOK_PREFIX)
        return hooked if function.startswith(HOOK_PREFIX) and hooked in HOOKED else ""

    def knows_collector(self, image: Image) -> bool:
        return image.symbol(_COLLECTOR_ENTRY) is not None

    def advice(self, stacks: Mapping[ProfileStack, int]) -> Iterator[str]:
        sightings = {program: watch.sightings for program, watch in self._watches.items()}
        return advice_lines(stacks, sightings)


def _runtime_within(image: Image) -> range:
    """Return the runtime's code in a file. The linker puts it together, after every package's."""
    index = image.index
    if index is None or not (stg_run := facts_of(index)["stg_run"]):
        return range(0)
    if image.name.startswith("libHSrts"):
        return image.extent
    landmarks = filter(None, map(image.symbol, _LANDMARKS))
    runtime_ends = [stg_run, *(address + size for address, size in landmarks)]
    is_stripped, start = not facts_of(index)["has_symbols"], 0
    for number in reversed(range(len(index.part_entries))):
        part = index.part(number)
        for routine, (origin, end) in enumerate(zip(part.origins, part.ends, strict=True)):
            if origin == Origin.RUNTIME:
                runtime_ends.append(end)
            elif (
                origin > Origin.RUNTIME and end < stg_run and (is_stripped or part.symbol(routine))
            ):
                start = end
        if start:  # The runtime starts where the last routine of a package ends.
            break
    return range(start, max(runtime_ends))


def _sites(batches: list[Batch]) -> list[Site]:
    return [site for batch in batches for site in batch.sites]


class SamplingUnwinder(HaskellUnwinder):
    """Reads only the top of a stack, so that a sample costs the same however deep that is."""

    _shows_paused_thread = False  # Do not charge collector time to the paused thread.

    def __init__(self, program: Program, depth: int, dictionaries: DictionaryWatch) -> None:
        super().__init__(program)
        self._dictionaries = dictionaries
        self._cache = ProgramCache(program)
        self._depth = depth
        self._walks = 0
        # How many more samples to decode before resuming; late decoding lost frames.
        self._eager_samples, self._next_eager_run = 0, _FIRST_EAGER_RUN
        self._black_hole = program.symbol("stg_BLACKHOLE_info")
        self._marked_update = program.symbol("stg_marked_upd_frame_info")
        self._copier = StackCopier(self, depth)

    def copy_ahead(self, memory: SampledMemory, registers: Registers, c_stack: bytes) -> bool:
        return not self._eager_samples and self._copier.copy_ahead(memory, registers, c_stack)

    def thread_at(self, memory: Memory, registers: Registers, base: int) -> tuple[int, bool]:
        if registers[self.arch.sp] != base and (
            caller := self._copier.unsafe_caller(self.heap(memory), registers)
        ):
            return caller, False
        thread, is_suspended = super().thread_at(memory, registers, base)
        self._copier.learn(memory, registers, base, is_suspended)
        return thread, is_suspended

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        """Copy the top of a stack, and leave decoding it until its batches are asked for."""
        assert isinstance(memory, SampledMemory)
        site = Site(registers[self.arch.pc], FrameKind.RUNNING if interrupted else FrameKind.RETURN)
        is_haskell = self.has_runtime and self.program.place(site.address) is not None
        if not is_haskell or not (base := self.c_stack_base(memory, registers[self.arch.sp])):
            return super().segment(memory, registers, interrupted, runtime_frames)
        if self.stg.base not in registers:  # C code without unwind rows has lost it.
            registers = self._recovered(memory, registers, base)
            if self.stg.base not in registers:
                return None
        heap, synthetic_pc = self.heap(memory), self.stg_return
        try:
            thread, chunk, sp = self._top(memory, registers, base)
            chunks = self._copier.keep(memory, heap, chunk._replace(sp=sp), registers)
            label, call = label_of(heap, thread), heap.field(thread, heap.layout.bound)
            is_callback = bool(call and memory.word(call + layout.IN_CALL_RESULT))
            count = self._copier.collections(memory, memory.read)
        except InspectError as error:
            return Segment(base, [self._alone(site, error)], None, synthetic_pc)
        batches: Iterable[Batch] = self._decode(memory, registers, site, chunks, count)
        if self._eager_samples and memory.stage is Stage.PAUSED:
            self._eager_samples, batches = self._eager_samples - 1, list(batches)
        # Beneath any other thread there is only the scheduler.
        caller = self._caller(memory, registers, base, True, False) if is_callback else None
        return Segment(base, batches, caller, synthetic_pc, label=label)

    def _decode(
        self,
        memory: SampledMemory,
        registers: Registers,
        site: Site,
        chunks: list[stack.Chunk],
        count: list[bytes],
    ) -> Iterator[Batch]:
        """Yield the frames of a copied stack, after its thread has been resumed.

        Objects that were not copied are read now. If a collection has ended since `count` was read,
        they may have moved, so the stack is decoded again from the copy alone.
        """
        heap, first = self.heap(memory), self.namer.code(site)
        if (place := self.program.place(site.address)) and is_probe_code(place):
            first = NOTHING  # The first mark says which of the program's code this is for.

        def attempt() -> tuple[stack.Run, list[Batch]]:
            sp = self._start_in(memory, registers, chunks[0], chunks[0].sp)
            runs = list(self._runs(heap, [chunks[0]._replace(sp=sp), *chunks[1:]]))
            return runs[0], list(self.namer.batches(heap, runs, first, sp, False))

        try:
            top, batches = attempt()
            self._walks, seen = self._walks + 1, set()
            if self._walks <= _ALWAYS_EXAMINED or self._walks % _THEN_ONE_IN == 0:
                seen = self._dictionaries.examine(Inspector(self._cache, heap), registers, top)
            if not memory.late or self._copier.collections(memory, memory.read_again) == count:
                self._dictionaries.record(seen)
            else:
                memory.refuse_late()
                doubtful, (_, batches) = batches, attempt()
                if _sites(doubtful) != _sites(batches) and not self._copier.follow_further():
                    self._eager_samples = self._next_eager_run
                    self._next_eager_run = min(2 * self._next_eager_run, _LONGEST_EAGER_RUN)
        except BadDataError as error:
            batches = [self._alone(site, error)]
        yield from batches

    @staticmethod
    def _first_frame(heap: Heap, sp: int, end: int, expected: int | None) -> tuple[int, bool]:
        """Find the first frame from a few frames near the top.

        Checking the whole chunk, of two thousand frames, would cost too much.
        """
        near = sp + _WINDOW_BYTES
        if near < end and (expected or sp) < near - _WINDOW_BYTES // 2:
            start, is_exact = stack.first_frame(heap, sp, near, expected)
            words = heap.memory.words(start, (near - start) // WORD)
            if is_exact or len(stack.frame_offsets(heap, words, 0)[0]) >= _CONVINCING_FRAMES:
                return start, is_exact
        return stack.first_frame(heap, sp, end, expected)

    def _runs(self, heap: Heap, chunks: list[stack.Chunk]) -> Iterator[stack.Run]:
        """Yield the frames of each chunk, up to the profile's depth."""
        room = self._depth
        for _, _, sp, end in chunks:
            words = heap.memory.words(sp, (end - sp) // WORD)
            offsets, is_whole = stack.frame_offsets(heap, words, 0, room + 1)
            last = heap.tables.table(heap.memory, words[offsets[-1]]) if is_whole else None
            has_more = last is not None and last.type == ClosureType.UNDERFLOW_FRAME
            problem = "" if is_whole else f"no frame above {sp:#x}"
            if len(offsets) > room or (has_more and end == chunks[-1].end):
                problem = TOO_DEEP
            yield stack.Run(
                sp, words, self._worth_naming(heap, words, offsets[:room]), end, problem
            )
            if problem:
                return
            room -= len(offsets)

    def _worth_naming(self, heap: Heap, words: Sequence[int], offsets: list[int]) -> list[int]:
        """Drop the frames that add nothing to a profile: repeats, and nameless thunks."""
        # The runtime marks an update frame when it takes the thunk's name away.
        if self._marked_update and len(offsets) > _BOTTOM_FRAMES:
            upper = (at for at in offsets[:-_BOTTOM_FRAMES] if words[at] != self._marked_update)
            offsets = [*upper, *offsets[-_BOTTOM_FRAMES:]]
        if len(offsets) < _MANY_FRAMES:
            return offsets
        returns = [words[offset] for offset in offsets]
        user_code, updates = set(), set()
        for address in set(returns):
            if (place := self.program.place(address)) and place.origin >= Origin.PROGRAM:
                user_code.add(address)
            elif (table := heap.tables.table(heap.memory, address)) and table.type == _UPDATE:
                updates.add(address)

        def has_name(offset: int) -> bool:
            try:
                return heap.memory.word(words[offset + heap.header // WORD]) != self._black_hole
            except BadDataError:
                return False

        return [
            offset
            for offset, address, before in zip(offsets, returns, [0, *returns], strict=False)
            if (address != before or address not in user_code)
            and (address not in updates or has_name(offset))
        ]

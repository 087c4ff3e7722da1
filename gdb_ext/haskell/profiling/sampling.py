"""Haskell's part in a profile: an unwinder for samples, and which C functions are the runtime's."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.profiling.dictionary_watch import DictionaryWatch
from gdb_ext.haskell.profiling.specialisation_advice import advice_lines
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTables
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.program_cache import ProgramCache
from gdb_ext.index.schema import Origin
from gdb_ext.model.frames import Batch, Site
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.profile import TOO_DEEP, Activity, Profile

# Looking for dictionaries costs as much as the rest of a sample, and a long run needs few looks.
_ALWAYS_EXAMINED, _THEN_ONE_IN = 30, 6
_MANY_FRAMES = 30
_UPDATE = ClosureType.UPDATE_FRAME
_WINDOW_BYTES, _CONVINCING_FRAMES = 64 * WORD, 8


# The runtime is written in C, so its time is told from foreign time by these functions.
_COLLECTOR_ENTRY = "GarbageCollect"
_COLLECTOR = (
    _COLLECTOR_ENTRY,
    "scheduleDoGC",
    "gcWorkerThread",
    "nonmovingConcurrentMark",
    "performGC",
)
_RUNTIME = re.compile(
    r"hs_(main|init\w*|exit_?)|schedule\w*|workerStart|itimer_thread_func|(suspend|resume)Thread"
    r"|newCAF|dirty_[A-Z_]+|Stg(Run|Return)"
)


class HaskellProfiling:
    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._watches: dict[Program, DictionaryWatch] = {}

    def unwinder(self, program: Program) -> SamplingUnwinder:
        self._watches[program] = DictionaryWatch(program)
        return SamplingUnwinder(program, self._depth, self._watches[program])

    def activity_of(self, image: Image, function: str) -> Activity:
        if function in _COLLECTOR:
            return Activity.COLLECTOR
        is_runtime = _RUNTIME.fullmatch(function) or image.name.startswith("libHSrts")
        return Activity.RUNTIME if is_runtime else Activity.FOREIGN

    def knows_collector(self, image: Image) -> bool:
        return image.symbol(_COLLECTOR_ENTRY) is not None

    def advice(self, profile: Profile) -> Iterator[str]:
        sightings = {program: watch.sightings for program, watch in self._watches.items()}
        return advice_lines(profile, sightings)


class SamplingUnwinder(HaskellUnwinder):
    """Reads only the top of a stack, so that a sample costs the same however deep that is."""

    _shows_paused_thread = False  # It is not the one that the collector's time is due to.

    def __init__(self, program: Program, depth: int, dictionaries: DictionaryWatch) -> None:
        super().__init__(program)
        # `Program` caches each address that it is asked about, so filter out heap pointers first.
        self.tables = InfoTables(
            lambda word: bool(program.mapping_at(word) and program.place(word))
        )
        self._dictionaries = dictionaries
        self._cache = ProgramCache(program)
        self._depth = depth
        self._walks = 0
        self._black_hole = program.symbol("stg_BLACKHOLE_info")

    def _batches(
        self, memory: Memory, registers: Registers, site: Site, base: int, plumbing: bool
    ) -> Iterator[Batch]:
        heap, first = self.heap(memory), self.namer.code(site)
        try:
            chunk, sp = self._callers_start(memory, registers, base)
        except BadDataError as error:
            yield self._alone(site, error)
            return
        runs = self._runs(heap, sp, chunk.end)
        top = next(runs)
        self._walks += 1
        if self._walks <= _ALWAYS_EXAMINED or self._walks % _THEN_ONE_IN == 0:
            self._dictionaries.examine(Inspector(self._cache, heap), registers, top)
        yield from self.namer.batches(heap, itertools.chain([top], runs), first, sp, plumbing)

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

    def _runs(self, heap: Heap, sp: int, end: int) -> Iterator[stack.Run]:
        """Yield the stack's frames lazily.

        A sample needs no depths, so later chunks are not read.
        """
        room = self._depth
        try:
            while True:
                words = heap.memory.words(sp, (end - sp) // WORD)
                offsets, is_whole = stack.frame_offsets(heap, words, 0, room + 1)
                if len(offsets) > room:
                    problem = TOO_DEEP
                else:
                    problem = "" if is_whole else f"no frame above {sp:#x}"
                yield stack.Run(
                    sp, words, self._worth_naming(heap, words, offsets[:room]), end, problem
                )
                last = None if problem else heap.tables.table(heap.memory, words[offsets[-1]])
                if last is None or last.type != ClosureType.UNDERFLOW_FRAME:
                    return
                room -= len(offsets)
                _, _, sp, end = stack.read_chunk(heap, words[-1])
        except BadDataError as error:
            yield stack.Run(sp, (), [], end, str(error))

    def _worth_naming(self, heap: Heap, words: Sequence[int], offsets: list[int]) -> list[int]:
        """Drop the frames that add nothing to a profile: repeats, and nameless thunks."""
        if len(offsets) < _MANY_FRAMES:
            return offsets
        returns = [words[offset] for offset in offsets]
        own, updates = set(), set()
        for address in set(returns):
            if (place := self.program.place(address)) and place.origin >= Origin.PROGRAM:
                own.add(address)
            elif (table := heap.tables.table(heap.memory, address)) and table.type == _UPDATE:
                updates.add(address)
        word, thunk = heap.memory.word, heap.header // WORD
        return [
            offset
            for offset, address, before in zip(offsets, returns, [0, *returns], strict=False)
            if (address != before or address not in own)
            and (address not in updates or word(words[offset + thunk]) != self._black_hole)
        ]

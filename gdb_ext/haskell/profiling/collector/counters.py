"""The collector's statistics and options, which every runtime keeps whatever its flags.

They are static variables, so a stripped or shared runtime has no symbols for them. Both are found
by their contents instead, which must agree with the generations that the heap's blocks point to.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import BLOCK, MEGABLOCK, WORD
from gdb_ext.haskell.rts.thread_list import generations
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory, Reader

# RTSStats in RtsAPI.h: gcs, major_gcs, allocated_bytes, max_mem_in_use_bytes,
# cumulative_live_bytes and copied_bytes; and of the last collection, threads and live_bytes.
STATS = struct.Struct("<IIQ32xQQQ92xI8xQ")
# GC_FLAGS in rts/Flags.h, from initialStkSize to oldGenFactor. 9.2 added a double after those.
FLAGS_HEAD_AT, FLAGS_HEAD = 16, struct.Struct("<12s4xI12xI?3xd")
# Then useNonmoving, generations, compact, idleGCDelayTime, interIdleGCWait and doIdleGC.
FLAGS_TAIL_AT, FLAGS_TAIL = (72, 80), struct.Struct("<?3xIx?22xqq?")
_STACK_DEFAULTS = struct.pack("<3I", 128, 4096, 128)  # -ki, -kc and -kb, in words.
# `generation` in rts/storage/GC.h: n_large_blocks and n_compact_blocks.
LARGE_BLOCKS, COMPACT_BLOCKS = 40, 72
_INACTIVE = 2  # ACTIVITY_INACTIVE in rts/Schedule.h, which lasts through an idle collection.
_MAX_SEARCHED = 32 << 20


class Stats(NamedTuple):
    collections: int
    major_collections: int
    allocated: int
    most_in_use: int
    summed_live: int  # The live bytes after each major collection, added up.
    copied: int
    threads: int  # Of the last collection.
    live: int  # After the last collection. An older generation that it left alone counts whole.


class Flags(NamedTuple):
    nursery: int  # -A, in bytes.
    has_suggested_size: bool  # -H, by which the nursery varies.
    growth_factor: float  # -F.
    is_nonmoving: bool
    is_compacting: bool
    idle_delay: float  # -I, in seconds; zero if there are no idle collections.
    idle_interval: float  # -Iw.


class Phase(NamedTuple):
    """What the collector is doing at one moment."""

    is_collecting: bool  # This may be False for a collection that has nothing to copy.
    is_major: bool
    is_early: bool  # Whether the old generation had yet to reach the size that sets one off.
    is_idle: bool | None  # None without the symbol that tells.


class Counters:
    def __init__(self, program: Program, read: Reader) -> None:
        """Find the counters. Raises InspectError if the runtime has yet to collect."""
        memory = Memory(read)
        self._generations = list(generations(program, memory))
        if len(self._generations) < 2:
            raise BadDataError("the heap has only one generation")
        self._size = self._generations[1] - self._generations[0]
        self._activity = program.symbol("recent_activity")
        counts = [
            memory.unsigned(generation + layout.GENERATION_COLLECTIONS, 4)
            for generation in self._generations
        ]
        wanted = struct.pack("<II", sum(counts) % (1 << 32), counts[-1])
        variables = list(_variables(program, read)) if any(counts) else []
        found = [at for at in _places(variables, wanted) if _is_plausible(_stats_at(read, at))]
        flags = (self._flags_at(read, at) for at in _places(variables, _STACK_DEFAULTS))
        known = next(filter(None, flags), None)
        if len(found) != 1 or known is None:
            raise BadDataError("the collector's counters were not found")
        self._stats, self.flags = found[0], known

    def copy(self, read: Reader) -> Reader:
        """Return a reader with which `stats` and `phase` give those of this moment."""
        first = self._generations[0]
        parts = {
            self._stats: read(self._stats, STATS.size),
            first: read(first, self._size * len(self._generations)),
        }
        if self._activity:
            parts[self._activity] = read(self._activity, 1)
        return lambda address, size: parts[address]

    def stats(self, read: Reader) -> Stats:
        return _stats_at(read, self._stats)

    def phase(self, read: Reader) -> Phase:
        """Return the phase. A generation has `old_blocks` only while it is being collected."""
        first, size = self._generations[0], self._size
        words = memoryview(read(first, size * len(self._generations))).cast("Q")
        young, old = words[: size // WORD], words[-size // WORD :]
        from_space = -layout.GENERATION_OLD_BLOCKS_FROM_END // WORD
        is_major = bool(old[from_space]) and not self.flags.is_nonmoving
        blocks = old[from_space + 1] + old[LARGE_BLOCKS // WORD] + old[COMPACT_BLOCKS // WORD]
        is_early = is_major and blocks < 0.9 * old[layout.GENERATION_MAX_BLOCKS // WORD]
        is_idle = read(self._activity, 1)[0] == _INACTIVE if self._activity else None
        return Phase(is_major or bool(young[from_space]), is_major, is_early, is_idle)

    def _flags_at(self, read: Reader, head: int) -> Flags | None:
        _, nursery, suggestion, is_automatic, factor = FLAGS_HEAD.unpack(
            read(head, FLAGS_HEAD.size)
        )
        for offset in FLAGS_TAIL_AT:
            tail = FLAGS_TAIL.unpack(read(head - FLAGS_HEAD_AT + offset, FLAGS_TAIL.size))
            is_nonmoving, count, is_compacting, delay, interval, collects_when_idle = tail
            if count == len(self._generations) and nursery and 0 <= factor < 1000:
                return Flags(
                    nursery=BLOCK * nursery,
                    has_suggested_size=bool(suggestion or is_automatic),
                    growth_factor=factor,
                    is_nonmoving=is_nonmoving,
                    is_compacting=is_compacting,
                    idle_delay=delay / 1e9 if collects_when_idle else 0,
                    idle_interval=interval / 1e9,
                )
        return None


def _stats_at(read: Reader, address: int) -> Stats:
    return Stats(*STATS.unpack(read(address, STATS.size)))


def _is_plausible(stats: Stats) -> bool:
    is_in_megablocks = stats.most_in_use and not stats.most_in_use % MEGABLOCK
    is_in_words = not (stats.allocated | stats.copied | stats.live) % WORD
    return bool(is_in_megablocks and is_in_words and 0 < stats.live <= stats.most_in_use)


def _variables(program: Program, read: Reader) -> Iterator[tuple[int, bytes]]:
    """Yield the address and the contents of the zero-initialised data that may be the runtime's."""
    for image, _, bias in program.indexed():
        section = image.elf.sections.get(".bss")
        is_package = image.name.startswith("libHS") and not image.name.startswith("libHSrts")
        if section and not is_package and section.size <= _MAX_SEARCHED:
            yield section.address + bias, read(section.address + bias, section.size)


def _places(variables: list[tuple[int, bytes]], wanted: bytes) -> Iterator[int]:
    for start, data in variables:
        at = data.find(wanted)
        while 0 <= at <= len(data) - STATS.size:
            if not (start + at) % WORD:
                yield start + at
            at = data.find(wanted, at + 1)

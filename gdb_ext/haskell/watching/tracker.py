"""Follows the watched variables of one process through collections, with few hardware registers.

Each variable has the words of its cell. One more word is shared: it tells when the youngest
generation that holds a variable is collected, or for a moment, when a commit is complete.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import TAG_MASK
from gdb_ext.haskell.rts.thread_list import generations
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.typed import typed
from gdb_ext.haskell.watching.cells import Cell, TransactionalCell
from gdb_ext.haskell.watching.collector import (
    EPOCH_SYMBOL,
    Collector,
    Compaction,
    Generation,
    block_flags,
    copied_to,
    generation_of,
    is_marked_alive,
    is_wiped,
)
from gdb_ext.haskell.watching.finding import Variable, primitive_in
from gdb_ext.haskell.watching.hits import Hit
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer
from gdb_ext.model.values import Value
from gdb_ext.model.watching import Ending, Found, Watch, Write

Inspectors = Callable[[Memory], Inspector]
Events = list[tuple[Watch, Write | Ending]]
_COLLECTED = Ending("has been collected")
_MID_COMMIT = "the transaction's other variables may not be written yet"
_AWAITED_WORDS = 2


class VariableWatch:
    def __init__(self, inspector: Inspectors, variable: Variable) -> None:
        self.variable = variable
        self.kind = variable.kind
        self.remark = "" if variable.address else "from when the program makes it"
        self.is_enabled = True
        self.address = variable.address
        self.generation: Generation | None = None  # None if no collection will move it.
        self.is_nonmoving = False
        self.cell: Cell | None = None
        self.compaction: Compaction | None = None
        # Until the variable exists: the words for the result of its thunk, and of its black hole.
        self.awaited: list[int] = []
        self._inspector = inspector

    @property
    def trigger(self) -> int:
        return next(iter(self.words()), 0)

    @property
    def needs(self) -> int:
        """The most words that it can have at once."""
        return self.variable.cell.words_needed if self.address else _AWAITED_WORDS

    def words(self) -> list[int]:
        if self.compaction:
            return [] if self.compaction.is_decided else [self.address]
        return self.cell.words() if self.cell else self.awaited

    def current(self, memory: Memory) -> int:
        return self.cell.current(self._inspector(memory).heap) if self.cell else 0

    def value(self, memory: Memory, pointer: int) -> Value:
        inspector = self._inspector(memory)
        return typed(inspector.closure(pointer), self.variable.contents, inspector.types)


class HaskellTracker:
    def __init__(self, unwinder: HaskellUnwinder, inspector: Inspectors) -> None:
        self._inspector = inspector
        self._unwinder = unwinder
        self._watches: list[VariableWatch] = []
        self._known_collector: Collector | None = None
        self._collecting: Generation | None = None
        self._may_compact = True  # Whether the next major collection may.
        # The word whose change shows that a commit is complete, and that commit's writes.
        self._commit: tuple[int, Events] | None = None

    @property
    def _collector(self) -> Collector:
        assert self._known_collector is not None
        return self._known_collector

    def add(self, found: Found, memory: Memory, os_threads: Iterable[Registers]) -> Watch:
        assert isinstance(found, Variable)
        self._unwinder.require_known_layout()
        addresses = list(generations(self._unwinder.program, memory))
        self._known_collector = Collector(addresses, self._unwinder.threaded)
        is_safe = found.address and self._collector.is_at_rest(memory, found.address)
        if self._collecting or (not is_safe and self._is_collecting(memory, os_threads)):
            raise InspectError(
                "The collector may be moving that variable; `tbreak StgRun` and `continue` first."
            )
        watch, heap = VariableWatch(self._inspector, found), self._unwinder.heap(memory)
        if not found.address:
            watch.awaited = [found.thunk + heap.header]
        elif ending := self._settle(watch, heap):
            raise InspectError(f"That {found.kind} {ending.reason}.")
        self._watches.append(watch)
        return watch

    def _is_collecting(self, memory: Memory, os_threads: Iterable[Registers]) -> bool:
        program = self._unwinder.program
        tracer = Tracer(program, (), memory)
        sites = [level.site for thread in os_threads for level in tracer.levels(thread, True)]
        return program.is_within(sites, ["GarbageCollect"])

    def remove(self, watch: Watch) -> None:
        if self._watches and not self._needs_only_the_end(self._youngest()):
            self._may_compact = True  # It was last read before the runtime made its choice.
        self._watches = [other for other in self._watches if other is not watch]
        if not self._watches:
            self._collecting, self._commit, self._may_compact = None, None, True

    def enable(self, watch: Watch, is_on: bool, memory: Memory) -> None:
        assert isinstance(watch, VariableWatch)
        if is_on != watch.is_enabled:
            watch.is_enabled, watch.cell = is_on, None
            if watch.address and not watch.compaction:
                self._read_cell(watch, self._unwinder.heap(memory))

    def _read_cell(self, watch: VariableWatch, heap: Heap) -> None:
        if watch.is_enabled:
            watch.cell = watch.variable.cell(heap, watch.address, self._unwinder.threaded)

    def _settle(self, watch: VariableWatch, heap: Heap) -> Ending | None:
        """Take note of a variable's new address. Return why it cannot be followed there, if so."""
        watch.is_nonmoving = bool(block_flags(heap.memory, watch.address) & layout.BLOCK_NONMOVING)
        watch.generation = None if watch.is_nonmoving else generation_of(heap.memory, watch.address)
        if watch.is_nonmoving and not self._unwinder.program.symbol(EPOCH_SYMBOL):
            return Ending("cannot be followed under +RTS -xn, as the symbols are stripped")
        if self._collector.sweeps(heap.memory):
            return Ending("cannot be followed under +RTS -w")
        self._read_cell(watch, heap)
        return None

    def _youngest(self) -> Generation | None:
        return min((watch.generation for watch in self._watches if watch.generation), default=None)

    def _needs_only_the_end(self, youngest: Generation | None) -> bool:
        """Return whether one stop in each major collection will do. This is the usual case."""
        oldest = self._collector.oldest
        return youngest == oldest and oldest.number > 0 and not self._may_compact

    def _shared_word(self) -> int:
        if self._commit:
            return self._commit[0]
        if self._collecting:
            return self._collector.end_word(self._collecting)
        youngest = self._youngest()
        if self._needs_only_the_end(youngest):
            return self._collector.resized_word
        return self._collector.start_word(youngest) if youngest else 0

    def _marked_word(self) -> int:
        is_needed = any(watch.is_nonmoving for watch in self._watches)
        return self._collector.resized_word if is_needed else 0

    def words(self) -> list[int]:
        own = (word for watch in self._watches for word in watch.words())
        return list(dict.fromkeys(filter(None, (self._shared_word(), self._marked_word(), *own))))

    def words_needed(self) -> int:
        needs = {watch.address or watch.variable.thunk: watch.needs for watch in self._watches}
        has_both = self._marked_word() and not all(watch.is_nonmoving for watch in self._watches)
        return sum(needs.values()) + (2 if has_both else 1)

    def observe(self, word: int, memory: Memory, registers: Callable[[], Registers]) -> Events:
        hit = Hit(self._unwinder, word, memory, registers)
        if word == self._shared_word():
            events = self._shared_word_changed(hit)
        elif word == self._marked_word():
            events = [(watch, _COLLECTED) for watch in self._watches if self._is_swept(watch, hit)]
        else:
            events = self._own_word_changed(hit)
        for watch, event in events:
            if isinstance(event, Ending):
                self.remove(watch)
        return events

    def _is_swept(self, watch: VariableWatch, hit: Hit) -> bool:
        program, fields = self._unwinder.program, watch.variable.cell.fields
        return watch.is_nonmoving and not is_marked_alive(program, hit.heap, watch.address, fields)

    def _shared_word_changed(self, hit: Hit) -> Events:
        if self._commit:
            (_, events), self._commit = self._commit, None
            return [(watch, write) for watch, write in events if watch in self._watches]
        has_ended = self._collecting or self._needs_only_the_end(self._youngest())
        self._may_compact = self._collector.compacts(hit.memory)
        if not has_ended:
            self._collecting = self._youngest()
            if self._may_compact:
                for watch in self._watches:
                    if watch.generation == self._collector.oldest:
                        watch.compaction = Compaction(hit.memory, watch.address)
            return []
        collected, self._collecting = self._collecting, None
        endings = [(watch, self._follow(watch, hit, collected)) for watch in self._watches]
        return [(watch, ending) for watch, ending in endings if ending]

    def _follow(
        self, watch: VariableWatch, hit: Hit, collected: Generation | None
    ) -> Ending | None:
        """Find a variable at the end of a collection, which took `collected` and maybe more."""
        compaction, watch.compaction = watch.compaction, None
        if watch.generation is None:
            return None
        was_left_alone = block_flags(hit.memory, watch.address) & layout.BLOCK_EVACUATED
        if not was_left_alone or (compaction and watch.generation == collected):
            moved = compaction.destination if compaction else copied_to(hit.memory, watch.address)
            if not moved and is_wiped(hit.memory, watch.address):
                return Ending("cannot be followed, as the debugging runtime has wiped its memory")
            if not moved:
                return _COLLECTED
            watch.address = moved
        return self._settle(watch, hit.heap)

    def _own_word_changed(self, hit: Hit) -> Events:
        events: Events = []
        for watch in self._watches:
            if hit.word not in watch.words():
                continue
            event: Write | Ending | None = None
            if watch.compaction:
                watch.compaction.observe(hit.memory)
            elif watch.cell is None:
                event = self._thunk_changed(watch, hit)
            else:
                event = watch.cell.observe(hit)
                if event and isinstance(watch.cell, TransactionalCell):
                    is_kept = self._defer(watch, event, hit)
                    event = None if is_kept else event._replace(note=_MID_COMMIT)
            if event:
                events.append((watch, event))
        return events

    def _defer(self, watch: VariableWatch, write: Write, hit: Hit) -> bool:
        """Keep a write until its transaction's other TVars are written too, if that is possible.

        stg_atomically_frame then clears the thread's transaction. No collection can come before.
        """
        word = hit.thread + hit.heap.header + hit.heap.layout.transaction
        if self._commit is None:
            if len(self.words()) + (not self._shared_word()) > self._unwinder.arch.watch_registers:
                return False
            self._commit = word, []
        if self._commit[0] != word:  # Another core's commit has the shared word.
            return False
        self._commit[1].append((watch, write))
        return True

    def _thunk_changed(self, watch: VariableWatch, hit: Hit) -> Ending | None:
        """Wait for a top-level thunk's result. It gets a black hole, which gets the result."""
        heap, in_thunk = hit.heap, watch.awaited[0]
        result = hit.memory.word(hit.word)
        if hit.word == in_thunk:
            watch.awaited = [in_thunk, (result & ~TAG_MASK) + heap.header]
        elif result & TAG_MASK and hit.thread:
            watch.address = primitive_in(self._inspector(hit.memory).closure(result)).address
            watch.awaited = []
            return self._settle(watch, heap)
        return None

"""Finds the runtime's scheduler and collector in a binary that has lost their symbols.

Unwind rows survive `strip`, and give the bounds of each C function. A few functions are known by a
message that only they have, and the rest by their place in the call graph. A name is given only
where exactly one function fits.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.backend import Scanner
from gdb_ext.haskell.index_schema import GhcFacts
from gdb_ext.haskell.rts.layout import has_way

_RUNTIME_SIZE = 2 << 20
_MAX_MESSAGES = 8  # How many copies of one message are looked for.
_FEW_CALLS = 2
# How the messages start, in rts/sm/MarkWeak.c, Evac.c and Compact.c.
_RESURRECTING = b"resurrectThreads: thread blocked"
_EVACUATING = b"evacuate: strange closure type"
_COMPACTING = b"update_fwd: unknown/strange object"
# In rts/posix/Select.c, and ticker/Pthread.c, which was itimer/Pthread.c.
_SELECTING = b"file descriptor %d out of range for select"
_TICKING = (b"Ticker: read(timerfd) failed", b"Itimer: read(timerfd) failed")


class _CallGraph:
    """The C functions, each known by its start. Zero stands for a function that was not found."""

    def __init__(self, elf: Elf, scanner: Scanner, extents: Iterable[tuple[int, int]]) -> None:
        self._elf = elf
        self.ends = dict(extents)
        self._users: dict[int, set[int]] = defaultdict(set)  # By the address that they refer to.
        self._callees: dict[int, set[int]] = defaultdict(set)
        text = scanner.code_of(elf)
        for start, end in self.ends.items():
            code = elf.read(start, end - start)
            targets = {address for address, _ in scanner.call_targets(code, start)}
            mentions = scanner.addresses_in(code, start, text.linked_word)
            targets |= {at for at, is_jump in mentions if is_jump}
            targets |= set(map(text.beyond_veneer, targets.difference(self.ends)))
            for target in targets - {start}:
                self._users[target].add(start)
                if target in self.ends:
                    self._callees[start].add(target)

    def containing(self, address: int) -> int:
        starts = sorted(self.ends)
        number = bisect_right(starts, address) - 1
        return starts[number] if number >= 0 and address < self.ends[starts[number]] else 0

    def callers(self, *functions: int) -> set[int]:
        """Return the functions that call any of these, or take its address."""
        return {user for function in functions if function for user in self._users[function]}

    def callees(self, function: int) -> set[int]:
        return self._callees[function]

    def leading_to(self, functions: set[int]) -> set[int]:
        """Return these functions, and all from which a few calls lead to one of them."""
        found = set(functions)
        for _ in range(_FEW_CALLS):
            found |= self.callers(*found)
        return found

    def with_message(self, *messages: bytes) -> set[int]:
        """Return the functions that refer to a string that starts with one of the messages."""
        return self.callers(*(at for message in messages for at in self._places_of(message)))

    def _places_of(self, message: bytes) -> Iterator[int]:
        for section in self._elf.constant_sections():
            data, at = self._elf.data(section.name), -1
            for _ in range(_MAX_MESSAGES):
                if (at := data.find(message, at + 1)) < 0:
                    break
                yield section.address + at


def runtime_functions(
    elf: Elf, scanner: Scanner, facts: GhcFacts, with_rows: Iterable[tuple[int, int]]
) -> dict[str, tuple[int, int]]:
    """Return the address and size of each function that was recognised, by its name."""
    stg_run = facts["stg_run"]
    # The linker keeps the runtime together, apart from its hot functions, which come first.
    centres = (stg_run, elf.sections[".text"].address)
    nearby = (
        (start, end)
        for start, end in with_rows
        if end - start < _RUNTIME_SIZE and any(abs(start - at) < _RUNTIME_SIZE for at in centres)
    )
    graph = _CallGraph(elf, scanner, nearby)
    loop = _only(graph.callers(graph.containing(stg_run), stg_run))
    found = _scheduler(graph, loop, has_way(facts, "thr")) | _collector(graph, loop)
    found["awaitEvent"] = _only(graph.with_message(_SELECTING) & graph.callees(loop))
    found["itimer_thread_func"] = _only(graph.with_message(*_TICKING))
    starts = list(found.values())
    return {
        name: (start, graph.ends[start] - start)
        for name, start in found.items()
        if start and starts.count(start) == 1
    }


def _only(functions: Iterable[int]) -> int:
    candidates = list(functions)
    return candidates[0] if len(candidates) == 1 else 0


def _scheduler(graph: _CallGraph, loop: int, is_threaded: bool) -> dict[str, int]:
    """Name the function that calls StgRun, and those in rts/Schedule.c through which it is run."""
    entries = graph.callers(loop)
    if not is_threaded:  # `schedule` has one caller, and so an optimised runtime has it inlined.
        if len(entries) > 1:
            return {"scheduleWaitThread": loop}
        return {"schedule": loop, "scheduleWaitThread": _only(entries)}
    # Only workerStart calls scheduleWorker. Several functions of rts/RtsAPI.c call the other.
    return {
        "schedule": loop,
        "scheduleWaitThread": _only(entry for entry in entries if len(graph.callers(entry)) > 1),
        "scheduleWorker": _only(entry for entry in entries if len(graph.callers(entry)) == 1),
    }


def _collector(graph: _CallGraph, loop: int) -> dict[str, int]:
    """Name the ways into the collector, each of which is two calls from the scheduler's loop."""
    first = graph.callees(loop)
    second = {function for callee in first for function in graph.callees(callee)}
    resurrect = _only(graph.with_message(_RESURRECTING))
    collect = _only(graph.callers(resurrect) & second)
    if not collect:
        return {}
    # A parallel collection's other threads mark and scavenge through the same functions.
    steps = graph.callees(collect) & graph.leading_to(graph.with_message(_EVACUATING))
    others = second - graph.callees(collect) - {collect}
    worker = _only(other for other in others if len(graph.callees(other) & steps) > 1)
    compacting = graph.leading_to(graph.with_message(_COMPACTING))
    return {
        "GarbageCollect": collect,
        "scheduleDoGC": _only(graph.callers(collect) & first),
        "gcWorkerThread": worker,
        "yieldCapability": _only(graph.callers(worker) & first),
        "resurrectThreads": resurrect,
        "nonmovingMark_": _only(graph.callers(resurrect) - {collect}),
        "compact": _only(graph.callees(collect) & compacting),
    }

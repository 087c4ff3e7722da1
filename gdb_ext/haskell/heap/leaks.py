"""The usual leaks of a Haskell program, each with its usual cure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.heap import naming, tracing
from gdb_ext.haskell.heap.roots import STABLE_POINTERS, RootFinder
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.rts.layout import BLOCK, WORD
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.heap import array_routines
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.graph import MAX_ROW, RowLabel
from gdb_ext.heap.reporting import SIGNIFICANT
from gdb_ext.heap.snapshot import HeapSnapshot
from gdb_ext.index.schema import Origin
from gdb_ext.model.heap_report import HeapFinding, ObjectKind, amount
from gdb_ext.model.trace import Trace
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.text import listed

_LONG_CHAIN = 50
_MANY = 1000  # Threads, or stable pointers.
_SAMPLED = 50
_HELD_SEARCHED = 12
_FRAMES_READ = 2000
_STRICTNESS = (
    "evaluate the value as it is stored: foldl', modifyIORef', a strict field, a bang pattern, "
    "or the Strict module of a container or a monad"
)


class LeakEvidence(Protocol):
    """What the findings need of the traced heap, beyond the analysis."""

    inspector: Inspector
    unwinder: HaskellUnwinder
    snapshot: HeapSnapshot
    finder: RootFinder

    def root_node(self, name: str) -> int: ...

    def address(self, node: int) -> int: ...


def cure_for(contents: Sequence[RowLabel]) -> str:
    if any(row.kind is ObjectKind.THUNK for row in contents):
        return f"its thunks may hold more than their values would, so {_STRICTNESS}"
    return "bound it, drop what is no longer needed, or let it be consumed as it is made"


def _described(thunk: Closure) -> str:
    """Describe a thunk. For a library's, add the nearest code of the program's that it holds."""
    pending, maker = [thunk], thunk
    for closure in islice(pending, _HELD_SEARCHED):
        place = thunk.inspector.program.place(closure.table.address)
        if place and place.origin >= Origin.PROGRAM and references.has_code(closure):
            maker = closure
            break
        pending += references.held_by(closure)
    text = show(thunk, Limits(elements=1))
    name = thunk.inspector.code_text(maker.table.address)
    return text if name in text else f"{text} with code of{name}"


class Leaks:
    def __init__(self, traced: LeakEvidence, analysis: Analysis) -> None:
        self._traced = traced
        self._analysis = analysis
        self._engine, self._nodes = analysis.engine, analysis.heap.nodes

    def findings(self) -> Iterator[HeapFinding]:
        for find in (
            self._thunks,
            self._stable_pointers,
            self._threads,
            self._stacks,
            self._pinned,
        ):
            try:
                yield from find()
            except BadDataError:  # The report counts damage separately.
                continue

    def _matters(self, size: int) -> bool:
        return size >= max(SIGNIFICANT, self._analysis.live // 10)

    def _rows(self, name: str) -> list[int]:
        return [row for row in self._analysis.totals if self._analysis.row(row).name == name]

    def _thunks(self) -> Iterator[HeapFinding]:
        analysis, engine, nodes = self._analysis, self._engine, self._nodes
        lazy = [row for row in analysis.totals if analysis.row(row).kind is ObjectKind.THUNK]
        if not self._matters(sum(analysis.totals[row][1] for row in lazy)):
            return
        is_thunk = engine.array("B", MAX_ROW + 1)
        depths, totals = analysis.array(), engine.array("q", 2)
        for row in lazy:
            is_thunk[row] = 1
        count = analysis.heap.count
        counted = engine.array("B", count, is_dense=False)
        end = engine.run(
            array_routines.deepest_run, nodes, count, is_thunk, depths, _LONG_CHAIN, counted, totals
        )
        chains, size, length = totals[0], WORD * totals[1], depths[end]
        start = engine.run(array_routines.start_of_run, nodes, end, depths)
        engine.release(depths)
        size = max(size, analysis.retained_by(start))
        if chains and self._matters(size):
            what = (
                f"a chain of {length:,} thunks holds"
                if chains == 1
                else f"{chains:,} chains of up to {length:,} thunks hold"
            )
            text = f"{what} {amount(size)}, as each waits for the one before."
            text += f" They are {self._makers(end)}."
            yield HeapFinding("thunk chain", text, _STRICTNESS, size, analysis.path_to(start))

    def _makers(self, node: int) -> str:
        texts: Counter[str] = Counter()
        for _ in range(_LONG_CHAIN):
            texts[_described(self._traced.inspector.closure(self._traced.address(node)))] += 1
            node = self._nodes.parents[node]
        return listed([text for text, _ in texts.most_common(3)])

    def _stable_pointers(self) -> Iterator[HeapFinding]:
        analysis, count = self._analysis, len(self._traced.finder.stable)
        node = self._traced.root_node(STABLE_POINTERS)
        if count >= _MANY:
            size = analysis.retained_by(node)
            group = next(child for child in analysis.tree.children if child.example == node)
            names = " and ".join(analysis.row(row).name for row in analysis.contents(group))
            text = f"{count:,} stable pointers hold {amount(size)}"
            text += f", mostly {names}." if names else "."
            cure = "call freeStablePtr for each, or freeHaskellFunPtr for each callback"
            yield HeapFinding("stable pointers", text, cure, size)

    def _places(self, threads: Sequence[int], most: int) -> Counter[str]:
        """Count the program's own frames among the innermost of some threads."""
        heap, unwinder, counts = self._traced.inspector.heap, self._traced.unwinder, Counter[str]()
        for thread in threads:
            chunk, trace = stack.top_chunk(heap, thread), Trace(_FRAMES_READ)
            tops = (
                top for top in self._traced.finder.stack_tops if chunk.start <= top <= chunk.end
            )
            trace.add_batches(
                unwinder.batches_of(heap, stack.Stack(heap, chunk, next(tops, chunk.sp)))
            )
            places = (unwinder.program.place(site.address) for site in trace.sites)
            in_program = (place for place in places if place and place.origin >= Origin.PROGRAM)
            counts.update(
                f"{place.name} at {place.location}" if place.location else place.name
                for place in islice(in_program, most)
            )
        return counts

    def _threads(self) -> Iterator[HeapFinding]:
        analysis, threads = self._analysis, self._traced.finder.threads
        rows = self._rows(naming.THREAD)
        size = sum(group.retained for group in analysis.tree.walk() if group.row in rows)
        if len(threads) >= _MANY and self._matters(size):
            places = self._places(threads[:: len(threads) // _SAMPLED], 1).most_common(1)
            where = f" Most of those that were looked at are in {places[0][0]}." if places else ""
            cure = "see in `fun-inspect stacks` what they wait for; end them, or bound their number"
            yield HeapFinding(
                "threads", f"{len(threads):,} threads hold {amount(size)}.{where}", cure, size
            )

    def _stacks(self) -> Iterator[HeapFinding]:
        analysis, rows = self._analysis, self._rows(naming.STACK)
        stacks = (group for group in analysis.tree.walk() if group.row in rows)
        group = max(stacks, key=lambda group: group.shallow, default=None)
        if (
            group is None
            or not self._matters(group.shallow)
            or group.shallow < 16 * BLOCK // 4 * group.count
        ):
            return
        thread = self._traced.address(self._nodes.parents[group.example])
        places = self._places([thread], _FRAMES_READ).most_common(1)
        number = thread_id(self._traced.inspector.heap, thread)
        text = f"the stack of thread {number} takes {amount(group.shallow)}"
        text += f", and is mostly frames of {places[0][0]}." if places else "."
        cure = "make that recursion a tail call, with a strict accumulator"
        yield HeapFinding("stack", text, cure, group.retained)

    def _pinned(self) -> Iterator[HeapFinding]:
        engine, space = self._engine, self._traced.snapshot.space
        for row in self._rows(naming.BYTES):
            live = engine.array("i", space.heap_words * WORD // BLOCK + 1)
            totals = engine.array("q", 2)
            example = engine.run(
                tracing.survey_pinned,
                space,
                self._nodes,
                self._analysis.heap.count,
                row,
                live,
                totals,
            )
            size = BLOCK * totals[0]
            if self._matters(size):
                text = (
                    f"{amount(size)} is in {totals[0]:,} pinned blocks that are nearly empty. "
                    f"The {amount(WORD * totals[1])} that lives in them keeps them from being freed"
                )
                cure = "keep small, long-lived ByteStrings as ShortByteString, which is not pinned"
                yield HeapFinding(
                    "pinned blocks",
                    f"{text}{self._owner(example)}.",
                    cure,
                    size,
                    self._analysis.path_to(example),
                )

    def _owner(self, node: int) -> str:
        """Name the nearest constructor above some bytes that is no part of a ForeignPtr."""
        for _ in range(3):
            node = self._nodes.parents[node]
            number = self._nodes.rows[node]
            row = self._analysis.row(number) if number else None
            if (
                row
                and row.kind is ObjectKind.CONSTRUCTOR
                and not row.name.startswith("GHC.ForeignPtr")
            ):
                places = self._analysis.heap.made_in(number)
                made = places and f", which the program's code makes in {places}"
                return f". It belongs to {row.name}{made}"
        return ""

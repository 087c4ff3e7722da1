"""GHC's heap as the analysis sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.frames.collecting import is_collecting, is_compacting
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.heap import leaks, naming, tracing
from gdb_ext.haskell.heap.evidence import Evidence
from gdb_ext.haskell.heap.roots import STABLE_POINTERS, THREADS, RootFinder
from gdb_ext.haskell.rts import blocks, layout
from gdb_ext.haskell.rts.info_tables import InfoTable, pattern_bitmaps
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.values import pointer_names, typed
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.heap.access import Trust
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.engines import Engine
from gdb_ext.heap.graph import MAX_ROW, Root, RowLabel, new_nodes, packed_roots
from gdb_ext.heap.snapshot import HeapSnapshot
from gdb_ext.model.heap_report import HeapFinding, ObjectKind
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Value


class HaskellHeap:
    def __init__(self, unwinder: HaskellUnwinder, inspector: Callable[[Memory], Inspector]) -> None:
        self._unwinder = unwinder
        self._inspector = inspector

    def extent(self, memory: Memory, regions: Sequence[range]) -> range:
        self._unwinder.require_known_layout()
        if self._unwinder.is_profiling:
            raise InspectError("this is a profiling build; use its own heap profiler, +RTS -hc")
        return blocks.heap_extent(memory, regions)

    def used(
        self, memory: Memory, heap: range, os_threads: Mapping[int, Registers], is_thorough: bool
    ) -> list[range]:
        return [heap] if is_thorough else blocks.used_parts(memory, heap)

    def trust(self, memory: Memory, os_threads: Mapping[int, Registers]) -> Trust:
        if is_compacting(self._unwinder, memory, os_threads.values()):
            return Trust("the collector is compacting the heap, so it cannot be trusted", True)
        if is_collecting(self._unwinder, memory, os_threads.values()):
            return Trust("the collector is at work, so a few objects may be missing")
        return Trust()

    def trace(
        self,
        engine: Engine,
        snapshot: HeapSnapshot,
        os_threads: Mapping[int, Registers],
        wanted: Value | None,
    ) -> TracedGhcHeap:
        return TracedGhcHeap(
            self._unwinder, self._inspector(snapshot.memory), engine, snapshot, os_threads, wanted
        )

    def findings(self, analysis: Analysis) -> Iterable[HeapFinding]:
        assert isinstance(analysis.heap, TracedGhcHeap)
        return leaks.find_all(Evidence(analysis.heap, analysis))


class TracedGhcHeap:
    def __init__(
        self,
        unwinder: HaskellUnwinder,
        inspector: Inspector,
        engine: Engine,
        snapshot: HeapSnapshot,
        os_threads: Mapping[int, Registers],
        wanted: Value | None,
    ) -> None:
        self.unwinder = unwinder
        self.inspector = inspector
        self.snapshot = snapshot
        self.finder = finder = RootFinder(unwinder, snapshot)
        keyed, static_keyed = self._weak_edges()
        self._roots = [*finder.certain(static_keyed), *finder.running(os_threads)]
        if wanted is not None:
            self._roots.append(Root("nothing but the debugger", [self.address_of(wanted)], True))
        roots = packed_roots(engine, self._roots)
        spare = len(roots.pointers) + len(roots.ends) + len(keyed)
        self.nodes = new_nodes(engine, snapshot, spare)
        space = snapshot.space
        work = tracing.Work(
            engine.array(self.nodes.at.format, len(space.words) - space.heap_words // 2),
            engine.array("q", len(space.words) + spare, is_dense=False),
            engine.array("i", tracing.HASH_SIZE),
            engine.array("q", tracing.HASH_SIZE),
            engine.array("q", 3),
        )
        self.count = engine.run(
            tracing.trace, space, self._rules(engine, keyed), roots, work, self.nodes
        )
        engine.release(work.numbers, work.pending)
        self.damaged = work.results[tracing.DAMAGED]
        self.probe_bytes = WORD * work.results[tracing.PROBE_WORDS]
        self.problems = finder.problems
        self._tables = work.tables
        self._namer = naming.PathNamer(inspector, unwinder, finder.stack_tops)

    def _weak_edges(self) -> tuple[list[tuple[int, int]], list[int]]:
        """Return what each key in the heap keeps alive, and what the other keys do."""
        heap, keyed, others = self.inspector.heap, [], []
        for weak in self.finder.weak_pointers():
            try:
                key, _ = heap.closure(heap.field(weak, layout.WEAK_KEY))
                kept = [
                    weak,
                    heap.field(weak, layout.WEAK_VALUE),
                    heap.field(weak, layout.WEAK_FINALIZER),
                ]
            except BadDataError:  # The weak pointer is dead.
                continue
            if key in self.snapshot.heap:
                index = (key - self.snapshot.heap.start) // WORD
                keyed += [(index, pointer % (1 << 63)) for pointer in kept]
            else:
                others += kept
        return sorted(keyed), others

    def _rules(self, engine: Engine, keyed: list[tuple[int, int]]) -> tracing.GhcTracingRules:
        shape, start = self.unwinder.layout, self.snapshot.heap.start
        cache = self.inspector.cache
        return tracing.GhcTracingRules(
            why_blocked_byte=WORD + shape.why_blocked,
            block_info=1 + shape.block_info // WORD,
            transaction=1 + shape.transaction // WORD,
            last_queue=3 + (shape.label or shape.transaction) // WORD,
            thread_size=1 + shape.cost_stack // WORD,
            misaligned=self.unwinder.backend.code_alignment - 1,
            entry_words=layout.TRANSACTION_ENTRY_WORDS + self.unwinder.threaded,
            patterns=engine.filled("q", pattern_bitmaps()),
            running=engine.filled("q", ((top - start) // WORD for top in self.finder.stack_tops)),
            weak_keys=engine.filled("q", (key for key, _ in keyed)),
            weak_values=engine.filled("q", (value for _, value in keyed)),
            probe_tables=engine.filled(
                "q", sorted(cache.probes.node_tables | cache.wrapper_tables)
            ),
        )

    def _table(self, row: int) -> InfoTable | None:
        heap = self.inspector.heap
        return heap.tables.table(heap.memory, self._tables[2 * row]) if row < MAX_ROW else None

    def row(self, number: int) -> RowLabel:
        table = self._table(number)
        if table is None:
            return RowLabel("<unknown code>", ObjectKind.RUNTIME)
        return naming.row_of(self.inspector, table)

    def made_in(self, number: int) -> str:
        table = self._table(number)
        try:
            return naming.places_that_make(self.inspector, table) if table else ""
        except BadDataError:
            return ""

    def root_node(self, name: str) -> int:
        return 1 + [root.name for root in self._roots].index(name)

    def address(self, node: int) -> int:
        return self.snapshot.address_of(self.nodes.at[node])

    def steps(self, path: Sequence[int]) -> Iterator[str]:
        for node, following in zip(path, [*path[1:], 0], strict=True):
            target = self.address(following) if following else 0
            if self.nodes.at[node] >= 0:
                yield self._namer.step(self.address(node), target)
            else:
                yield self._root_step(self._roots[-1 - self.nodes.at[node]].name, target)

    def _root_step(self, name: str, target: int) -> str:
        if name == STABLE_POINTERS and target:
            held = self.finder.stable.items()
            numbers = (
                n for n, pointer in held if pointer_names.points_to(self.inspector, pointer, target)
            )
            return f"stable pointer {next(numbers, '')}"
        return "" if name == THREADS and target else name

    def cure_for(self, contents: Sequence[RowLabel]) -> str:
        return leaks.cure_for(contents)

    def address_of(self, value: Value) -> int:
        value = typed.untyped(value)
        if not isinstance(value, Closure):
            raise InspectError("That value is no object in the heap.")
        return value.address

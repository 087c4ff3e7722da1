"""What a finding about the heap is made from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Protocol

from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.heap.roots import RootFinder
from gdb_ext.haskell.rts import stack
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.reporting import SIGNIFICANT
from gdb_ext.heap.snapshot import HeapSnapshot
from gdb_ext.index.schema import Origin
from gdb_ext.model.trace import Trace

FRAMES_READ = 2000
STRICTNESS = (
    "evaluate the value as it is stored: foldl', modifyIORef', a strict field, a bang pattern, "
    "or the Strict module of a container or a monad"
)


class Traced(Protocol):
    """What the findings need of the traced heap, beyond the analysis."""

    inspector: Inspector
    unwinder: HaskellUnwinder
    snapshot: HeapSnapshot
    finder: RootFinder

    def root_node(self, name: str) -> int: ...

    def address(self, node: int) -> int: ...


class Evidence:
    def __init__(self, traced: Traced, analysis: Analysis) -> None:
        self.traced = traced
        self.analysis = analysis
        self.engine = analysis.engine
        self.nodes = analysis.heap.nodes

    def matters(self, size: int) -> bool:
        """Return whether some bytes are enough of the heap to be worth a finding."""
        return size >= max(SIGNIFICANT, self.analysis.live // 10)

    def rows(self, name: str) -> list[int]:
        """Return the numbers of the census rows with a name."""
        return [row for row in self.analysis.totals if self.analysis.row(row).name == name]

    def places(self, threads: Sequence[int], most: int) -> Counter[str]:
        """Count the program's own frames among the innermost of some threads."""
        heap, unwinder, counts = self.traced.inspector.heap, self.traced.unwinder, Counter[str]()
        for thread in threads:
            chunk, trace = stack.top_chunk(heap, thread), Trace(FRAMES_READ)
            tops = (top for top in self.traced.finder.stack_tops if chunk.start <= top <= chunk.end)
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

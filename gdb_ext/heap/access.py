"""What a language offers, so that its heap can be copied, traced and judged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.engines import Engine
from gdb_ext.heap.graph import TracedHeap
from gdb_ext.heap.snapshot import HeapSnapshot
from gdb_ext.model.heap_report import HeapFinding
from gdb_ext.model.language import Runtime
from gdb_ext.model.memory import Memory
from gdb_ext.model.values import Value


class Trust(NamedTuple):
    doubt: str = ""  # Why the result may be off; empty if the heap is at rest.
    is_broken: bool = False  # Whether the result is certainly wrong.


class HeapAccess(Protocol):
    def extent(self, memory: Memory, regions: Sequence[range]) -> range:
        """Return where the heap is, given the process's writable regions."""

    def used(
        self, memory: Memory, heap: range, os_threads: Mapping[int, Registers], is_thorough: bool
    ) -> list[range]:
        """Return the parts of the heap to copy. Unless thorough, some may be missed."""

    def trust(self, memory: Memory, os_threads: Mapping[int, Registers]) -> Trust:
        """Return how far a heap that is copied now can be believed."""

    def trace(
        self,
        engine: Engine,
        snapshot: HeapSnapshot,
        os_threads: Mapping[int, Registers],
        wanted: Value | None,
    ) -> TracedHeap:
        """Find what is live. A `wanted` value is traced even if nothing else holds it."""

    def findings(self, analysis: Analysis) -> Iterable[HeapFinding]:
        """Yield the findings that are the language's own. The graph's edges are freed by now."""


def access_of(runtime: Runtime) -> HeapAccess:
    if runtime.heap_access is None:
        raise InspectError("this language's heap cannot be analysed")
    access: HeapAccess = runtime.heap_access()
    return access

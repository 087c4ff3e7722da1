"""The live objects and the pointers between them, and what a language must say of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol

from gdb_ext.heap.engines import Array, Engine
from gdb_ext.heap.snapshot import HeapSnapshot
from gdb_ext.model.heap_report import ObjectKind
from gdb_ext.model.values import Value

MAX_ROW = 0xFFFF  # Census rows from this number on are counted together. Roots have row zero.
_FIRST_WIDE = 1 << 31  # From so many nodes on, their numbers need 64 bits.


class Nodes(NamedTuple):
    """The graph. Nodes are numbered breadth first from 1, and node zero is above every root."""

    at: Array  # The index of each object in the snapshot. Root number r has -1 - r.
    sizes: Array  # In words; zero outside the heap.
    rows: Array
    parents: Array  # The node from which each was first reached.
    offsets: Array  # Where each node's edges start. Node zero has none, and is only a parent.
    edges: Array


def new_nodes(engine: Engine, snapshot: HeapSnapshot, spare: int) -> Nodes:
    """Make room for the most objects that there can be, and for `spare` roots and their edges."""
    most = len(snapshot.space.words) + spare + 2
    code = "i" if most < _FIRST_WIDE else "q"
    at, sizes, parents, offsets, edges = (engine.array(code, most) for _ in range(5))
    return Nodes(at, sizes, engine.array("H", most), parents, offsets, edges)


class Root(NamedTuple):
    name: str
    pointers: Sequence[int]
    # Uncertain pointers may be stale or false. They are followed last, and never count as damage.
    is_uncertain: bool = False


class Roots(NamedTuple):
    pointers: Array
    ends: Array  # Where each root's pointers end.
    certain: int  # The number of certain roots, which come first.


def packed_roots(engine: Engine, roots: Sequence[Root]) -> Roots:
    """Return the roots as arrays. Uncertain roots must come last."""
    pointers = (pointer for root in roots for pointer in root.pointers)
    ends = accumulate(len(root.pointers) for root in roots)
    return Roots(
        engine.filled("q", (pointer if pointer < 1 << 63 else 0 for pointer in pointers)),
        engine.filled("q", ends),
        sum(not root.is_uncertain for root in roots),
    )


class RowLabel(NamedTuple):
    name: str
    kind: ObjectKind
    place: str = ""  # Where the row's objects are made, if that is known.
    type: str = ""


class TracedHeap(Protocol):
    nodes: Nodes
    count: int  # The number of nodes, with node zero.
    damaged: int  # Pointers that lead to no object, and objects that make no sense.
    probe_bytes: int  # What a debug build's own objects take. They are not in the graph.
    problems: list[str]

    def row(self, number: int) -> RowLabel: ...

    def steps(self, path: Sequence[int]) -> Iterator[str]:
        """Describe a path of nodes from a root, with each field and variable that it takes."""

    def cure_for(self, contents: Sequence[RowLabel]) -> str:
        """Return what is usually done about a large structure that is made of these."""

    def made_in(self, number: int) -> str:
        """Return the places in the program's code that make a row's objects, if there are few."""

    def address_of(self, value: Value) -> int: ...

"""Handles and sockets that pile up."""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Iterator
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.handles import piles
from gdb_ext.haskell.handles.finalised import finalised
from gdb_ext.haskell.handles.handle import (
    DEVICE,
    HANDLES,
    SOCKET,
    SOCKET_MODULES,
    Opened,
    opened_in,
)
from gdb_ext.haskell.handles.holders import LAZY_LINKS, LazyReads
from gdb_ext.haskell.heap.evidence import Evidence
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.model.heap_report import HeapFinding, amount

_MAX_DECODED = 100_000
_FEWEST = 50  # So many Handles have nearly a megabyte of buffers.
_SHARE_OF_STRUCTURE = 8


def find(evidence: Evidence) -> Iterator[HeapFinding]:
    analysis, traced = evidence.analysis, evidence.traced
    rows = [row for name in (*HANDLES, SOCKET) for row in evidence.rows(name)]
    unevaluated = f"thunk in {SOCKET_MODULES}"
    rows += [row for row in analysis.totals if analysis.row(row).name.startswith(unevaluated)]
    held = {opened.number: (opened, node) for opened, node in _opened(evidence, rows)}
    threads = len(traced.finder.threads)
    for pile in piles.piles_of(opened for opened, _ in held.values()):
        if len(pile.members) < _FEWEST:
            break
        nodes = [held[member.number][1] for member in pile.members]
        size = sum(map(analysis.retained_by, nodes))
        structure = _structure_around(evidence, rows, len(nodes), size)
        is_leak = piles.is_leak(pile, threads, None)
        # These would be described anyway, but only as a structure of byte arrays.
        fills_heap = evidence.matters(structure) and 3 * structure > analysis.live
        if is_leak or fills_heap or piles.outnumbers(pile, threads):
            text = f"{piles.pile_text(pile)}. They take {amount(size)}."
            text += piles.origin_text(pile, traced.inspector.program)
            yield HeapFinding(
                "handles",
                text,
                piles.cure_for(pile, threads),
                max(size, structure),
                analysis.path_to(nodes[len(nodes) // 2]),
                is_inferred=is_leak and not piles.has_sign_of_leak(pile),
                is_problem=is_leak,
            )
    yield from _dropped(evidence)


def _dropped(evidence: Evidence) -> Iterator[HeapFinding]:
    """Yield a finding for the Handles that wait for their finalizers."""
    traced, heap = evidence.traced, evidence.analysis.heap
    if heap.problems or heap.damaged:  # A root may be missing.
        return
    weak_list = islice(traced.finder.weak_pointers(), _MAX_DECODED)
    dropped = {opened.number: opened for opened in finalised(traced.inspector, weak_list)}
    if len(dropped) < piles.MANY:
        return
    for node in _nodes_of(evidence, evidence.rows(DEVICE)):
        dropped.pop(traced.inspector.closure(traced.address(node)).first_raw("i"), None)
    for pile in piles.piles_of(opened._replace(is_lazy=False) for opened in dropped.values()):
        if len(pile.members) >= piles.MANY:
            pile = pile._replace(is_unreachable=True)
            yield HeapFinding("handles", f"{piles.pile_text(pile)}.", piles.cure_for(pile, 0), 0)


def _nodes_of(evidence: Evidence, rows: list[int]) -> Iterator[int]:
    column = evidence.nodes.rows[: evidence.analysis.heap.count]
    for row in rows:
        # The lookahead lets a match start at any byte, of which every second starts a node.
        pattern = b"(?=" + re.escape(struct.pack(column.format, row)) + b")"
        starts = (match.start() for match in re.finditer(pattern, column.cast("B")))
        nodes = (start // column.itemsize for start in starts if not start % column.itemsize)
        yield from islice(nodes, min(evidence.analysis.totals[row][0], _MAX_DECODED))


def _opened(evidence: Evidence, rows: list[int]) -> Iterator[tuple[Opened, int]]:
    """Yield each open Handle or Socket among some rows, with its node."""
    if sum(evidence.analysis.totals[row][0] for row in rows) < _FEWEST:
        return
    traced = evidence.traced
    lazy_reads = LazyReads(traced.inspector)
    for node in _nodes_of(evidence, rows):
        with contextlib.suppress(BadDataError):
            if opened := opened_in(traced.inspector.closure(traced.address(node))):
                is_lazy = opened.is_lazy or lazy_reads.is_among(_holders_of(evidence, node))
                yield opened._replace(is_lazy=is_lazy), node


def _holders_of(evidence: Evidence, node: int) -> Iterator[Closure]:
    """Yield the last objects on the path to a node."""
    for _ in range(LAZY_LINKS):
        node = evidence.nodes.parents[node]
        if not evidence.nodes.rows[node]:  # A root.
            return
        yield evidence.traced.inspector.closure(evidence.traced.address(node))


def _structure_around(evidence: Evidence, rows: list[int], count: int, size: int) -> int:
    """Return the bytes of the structure that has most of a pile, if the pile is much of it."""
    for structure in evidence.analysis.structures():
        within = sum(group.count for group in evidence.analysis.groups_of(rows, structure))
        if 2 * within > count and _SHARE_OF_STRUCTURE * size >= structure.retained:
            return structure.retained
    return 0

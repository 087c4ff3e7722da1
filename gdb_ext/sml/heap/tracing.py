"""The array routine that traces MLton's heap. A node is at the word after its header."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.heap.engines import Array
from gdb_ext.heap.graph import MAX_ROW, Nodes, Roots
from gdb_ext.heap.snapshot import Space, locate
from gdb_ext.sml.rts.layout import TYPE_MASK, Tag

_SEQUENCE, _STACK, _WEAK = int(Tag.SEQUENCE), int(Tag.STACK), int(Tag.WEAK)


class MltonTracingRules(NamedTuple):
    types: Array  # Three numbers for each type: the tag, the bytes of data and the pointers.
    returns: Array  # The sorted words that a frame can end with.
    frames: Array  # For each such word: the frame's size in words, and its bounds in `slots`.
    slots: Array  # The offsets of live pointers, in words.
    current_stack: int  # The index of the running thread's stack, whose `used` field is stale.
    current_top: int


def trace(
    space: Space,
    rules: MltonTracingRules,
    roots: Roots,
    numbers: Array,
    pending: Array,
    damaged: Array,
    nodes: Nodes,
) -> int:
    """Return the number of nodes. The row of an object is one more than the number of its type."""
    words, types = space.words, rules.types
    at, _, rows, parents, offsets, edges = nodes
    node, count, edge, next_root = 1, 1, 0, 0
    while node < count or next_root < len(roots.ends):
        if node == count or next_root < roots.certain:
            at[count] = -1 - next_root
            count, next_root = count + 1, next_root + 1
            continue
        start = at[node]
        listed = (
            _root_pointers(roots, pending, -1 - start)
            if start < 0
            else _pointers(space, rules, pending, nodes, node)
        )
        faults = 1 if listed < 0 else 0
        offsets[node] = edge
        for number in range(listed):
            address = pending[number]
            if address & 3 or not address:
                continue
            target = locate(space, address, 0)
            header = words[target - 1] if target > 0 else 0
            if header & ~TYPE_MASK != 1 or 3 * (header >> 1) >= len(types) or edge == len(edges):
                faults += 1
                continue
            if not numbers[target]:
                at[count], rows[count], parents[count] = (
                    target,
                    min((header >> 1) + 1, MAX_ROW),
                    node,
                )
                numbers[target], count = count, count + 1
            edges[edge] = numbers[target]
            edge += 1
        if next_root <= roots.certain:
            damaged[0] += faults
        node += 1
    offsets[count] = edge
    return count


def _root_pointers(roots: Roots, pending: Array, root: int) -> int:
    first = roots.ends[root - 1] if root else 0
    for number in range(first, roots.ends[root]):
        pending[number - first] = roots.pointers[number]
    return roots.ends[root] - first


def _pointers(
    space: Space, rules: MltonTracingRules, pending: Array, nodes: Nodes, node: int
) -> int:
    """Note an object's size, and list its pointers. Return how many, or -1 for damage."""
    words, start = space.words, nodes.at[node]
    entry = 3 * (words[start - 1] >> 1)
    tag, data, pointers = rules.types[entry], rules.types[entry + 1], rules.types[entry + 2]
    elements, stride = 1, (data >> 3) + pointers
    size = 1 + stride
    if tag == _SEQUENCE:
        elements = words[start - 2] if start > 1 else -1
        size = 3 + ((elements * (data + 8 * pointers) + 7) >> 3) if 0 <= elements < 1 << 40 else 0
    elif tag == _STACK:
        size = 5 + (words[start + 2] >> 3)
    if not 0 < size <= len(words) - start:
        return -1
    nodes.sizes[node] = size if start <= space.heap_words else 0
    if tag == _STACK:
        top = (
            rules.current_top
            if start == rules.current_stack
            else start + 4 + (words[start + 3] >> 3)
        )
        return _frames(words, rules, pending, start + 4, top) if top < start + size else -1
    if tag == _WEAK or not pointers:
        return 0
    for element in range(elements):
        for field in range(pointers):
            pending[element * pointers + field] = words[
                start + element * stride + (data >> 3) + field
            ]
    return elements * pointers


def _frames(words: Array, rules: MltonTracingRules, pending: Array, bottom: int, top: int) -> int:
    """List the live pointers in a stack's frames. Return how many, or -1 for damage."""
    returns, listed = rules.returns, 0
    while top > bottom:
        low, high = 0, len(returns) - 1
        while low < high:
            if returns[(low + high) >> 1] < words[top - 1]:
                low = ((low + high) >> 1) + 1
            else:
                high = (low + high) >> 1
        size = rules.frames[3 * low]
        if returns[low] != words[top - 1] or not 0 < size <= top - bottom:
            return -1
        top -= size
        for slot in range(rules.frames[3 * low + 1], rules.frames[3 * low + 2]):
            pending[listed] = words[top + rules.slots[slot]]
            listed += 1
    return listed

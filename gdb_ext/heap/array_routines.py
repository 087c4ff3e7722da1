"""Array routines that add up a graph. A node's parent and its dominator both come before it."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.heap.engines import Array
from gdb_ext.heap.graph import Nodes

_LONGEST_CYCLE = 6  # The most rows that may alternate in a structure that is folded.
_SCATTER = 0x4F1BBCDD  # 2^31 over the golden ratio, which spreads runs of keys over a hash table.


class Groups(NamedTuple):
    """The groups, as one array for each field. Group zero has only node zero."""

    parents: Array
    rows: Array
    counts: Array
    words: Array
    examples: Array  # The first node of each group.
    retained: Array  # In words.
    first_children: Array
    next_siblings: Array
    slots: Array  # A hash table of the groups by parent and row. Its size is a power of two.


def count_rows(nodes: Nodes, count: int, objects: Array, words: Array) -> int:
    for node in range(1, count):
        if nodes.sizes[node]:
            objects[nodes.rows[node]] += 1
            words[nodes.rows[node]] += nodes.sizes[node]
    return 0


def add_up_retained(nodes: Nodes, count: int, dominators: Array, retained: Array) -> int:
    for node in range(count - 1, 0, -1):
        retained[node] += nodes.sizes[node]
        retained[dominators[node]] += retained[node]
    return retained[0]


def form_groups(
    nodes: Nodes,
    count: int,
    dominators: Array,
    retained: Array,
    large: int,
    groups: Groups,
    group_of: Array,
) -> int:
    """Put each node's group in `group_of`, and return the number of groups.

    A node joins a group of its row that is just above it. Otherwise a node that retains `large`
    words starts a group of its own, and the others share one with their siblings.
    """
    total, mask = 1, len(groups.slots) - 1
    for node in range(1, count):
        row, above = nodes.rows[node], group_of[dominators[node]]
        group, steps = above, 0
        while group and groups.rows[group] != row and steps < _LONGEST_CYCLE:
            group, steps = groups.parents[group], steps + 1
        if not row or groups.rows[group] != row:
            is_alone = not row or retained[node] >= large
            slot = ((above << 16 | row) * _SCATTER >> 29) & mask
            group = groups.slots[slot]
            while group != 0 and (groups.parents[group] != above or groups.rows[group] != row):
                slot = (slot + 1) & mask
                group = groups.slots[slot]
            if total == len(groups.rows):
                group = group if group else above
            elif is_alone or not group:
                group, total = total, total + 1
                groups.parents[group], groups.rows[group], groups.examples[group] = above, row, node
                if not is_alone:
                    groups.slots[slot] = group
        group_of[node] = group
        groups.counts[group] += 1
        groups.words[group] += nodes.sizes[node]
    _link_groups(groups, total)
    return total


def _link_groups(groups: Groups, total: int) -> int:
    """Give each group its children, the newest first, and the words that it retains."""
    for group in range(1, total):
        parent = groups.parents[group]
        groups.next_siblings[group] = groups.first_children[parent]
        groups.first_children[parent] = group
    for group in range(total - 1, -1, -1):
        groups.retained[group] += groups.words[group]
        if group:
            groups.retained[groups.parents[group]] += groups.retained[group]
    return 0


def list_groups(groups: Groups, top: int, listed: Array) -> int:
    """List a group and all those below it, breadth first, and return how many there are."""
    listed[0], done, total = top, 0, 1
    while done < total:
        child = groups.first_children[listed[done]]
        while child:
            listed[total] = child
            child, total = groups.next_siblings[child], total + 1
        done += 1
    return total


def deepest_run(
    nodes: Nodes,
    count: int,
    is_chained: Array,
    depths: Array,
    least: int,
    counted: Array,
    totals: Array,
) -> int:
    """Return the end of the longest chain of nodes whose rows are set in `is_chained`.

    `totals` gets the number of chains that reach `least` nodes, and the words from there on. The
    branches of one chain count once, as its start is marked in `counted`.
    """
    deepest = 0
    for node in range(1, count):
        if is_chained[nodes.rows[node]]:
            depth = depths[node] = depths[nodes.parents[node]] + 1
            if depth > depths[deepest]:
                deepest = node
            if depth == least:
                start = start_of_run(nodes, node, depths)
                totals[0] += 1 - counted[start]
                counted[start] = 1
            if depth >= least:
                totals[1] += nodes.sizes[node]
    return deepest


def start_of_run(nodes: Nodes, end: int, depths: Array) -> int:
    """Return the first node of a chain that `deepest_run` has measured."""
    while depths[end] > 1:
        end = nodes.parents[end]
    return end


def find_node(nodes: Nodes, count: int, index: int) -> int:
    """Return the node of the object at an index in the snapshot, or zero."""
    for node in range(1, count):
        if nodes.at[node] == index:
            return node
    return 0


def find_referrers(nodes: Nodes, count: int, target: int, sources: Array) -> int:
    """Return how many nodes point to a target, and put the first of them in `sources`."""
    total = 0
    for node in range(1, count):
        for edge in range(nodes.offsets[node], nodes.offsets[node + 1]):
            if nodes.edges[edge] == target:
                if total < len(sources):
                    sources[total] = node
                total += 1
                break
    return total


def reach(nodes: Nodes, start: int, seen: Array, queue: Array, objects: Array) -> int:
    """Return the words that a node leads to, and put the number of objects in `objects`."""
    queue[0], seen[start] = start, 1
    done, total, words = 0, 1, 0
    while done < total:
        node, done = queue[done], done + 1
        words += nodes.sizes[node]
        objects[0] += nodes.sizes[node] > 0
        for edge in range(nodes.offsets[node], nodes.offsets[node + 1]):
            if not seen[nodes.edges[edge]]:
                seen[nodes.edges[edge]], queue[total] = 1, nodes.edges[edge]
                total += 1
    return words

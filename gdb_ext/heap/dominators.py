"""Array routines for the dominator tree: an object is kept alive only through its dominators.

This is the algorithm of Lengauer and Tarjan, with path compression and without recursion. The
simpler Semi-NCA takes quadratic time on a list whose elements are shared.
"""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.heap.engines import Array, Engine
from gdb_ext.heap.graph import Nodes


class Search(NamedTuple):
    """A depth-first search. Every array but `numbers` is indexed by depth-first number."""

    numbers: Array  # The depth-first number of each node.
    order: Array  # The node with each number.
    ancestors: Array
    first_back: Array  # Index of each node's first incoming non-tree edge.


class Forest(NamedTuple):
    semi: Array
    labels: Array
    dominators: Array
    buckets: Array


def find_dominators(engine: Engine, nodes: Nodes, count: int) -> Array:
    """Return each node's immediate dominator. This frees the graph's edges."""
    code = nodes.at.format
    shared = engine.array("B", count)
    size = engine.run(mark_shared, nodes, count, shared)
    search = Search(
        engine.array(code, count, size > count // 64),
        *(engine.array(code, size + 1) for _ in range(3)),
    )
    back = engine.array(code, engine.run(number_depth_first, nodes, count, shared, search))
    engine.run(reverse_edges, nodes, size, search, back)
    engine.release(nodes.offsets, nodes.edges, shared, search.numbers)
    forest = Forest(*(engine.array(code, size) for _ in range(4)))
    engine.run(link_and_evaluate, size, search, back, forest)
    engine.release(
        search.numbers, search.ancestors, search.first_back, back, *forest[:2], forest.buckets
    )
    result = engine.array(code, count)
    engine.run(gather, nodes, count, size, search, forest, result)
    engine.release(search.order, forest.dominators)
    return result


def mark_shared(nodes: Nodes, count: int, shared: Array) -> int:
    """Mark the nodes that have several referrers or lead to such a node, and return how many.

    Any other node is dominated by its parent, so it is left out of the search.
    """
    parents, offsets, edges = nodes.parents, nodes.offsets, nodes.edges
    for node in range(1, count):
        for edge in range(offsets[node], offsets[node + 1]):
            if parents[edges[edge]] != node:
                shared[edges[edge]] = shared[node] = 1
    shared[0] = 1
    marked = 1
    for node in range(count - 1, 0, -1):
        if shared[node]:
            shared[parents[node]] = 1
            marked += 1
    return marked


def number_depth_first(nodes: Nodes, count: int, shared: Array, search: Search) -> int:
    """Number the marked nodes, and return the most edges that can lie outside the tree.

    Meanwhile `first_back` counts the edges followed from each node. A marked node has 2 in
    `shared` once it is numbered.
    """
    parents, offsets, edges = nodes.parents, nodes.offsets, nodes.edges
    numbers, order, ancestors, first_back = search
    total, outside = 1, 0
    for root in range(1, count):
        if parents[root] or shared[root] != 1:
            continue
        shared[root], numbers[root], order[total], ancestors[total] = 2, total, root, 0
        node, total = root, total + 1
        while node:
            edge = first_back[numbers[node]]
            if offsets[node] + edge < offsets[node + 1]:
                first_back[numbers[node]] = edge + 1
                target = edges[offsets[node] + edge]
                if shared[target] == 1 and parents[target]:
                    shared[target], numbers[target], order[total] = 2, total, target
                    ancestors[total] = numbers[node]
                    node, total = target, total + 1
                elif shared[target]:
                    outside += 1
            else:
                first_back[numbers[node]] = 0
                node = order[ancestors[numbers[node]]]
    return outside


def reverse_edges(nodes: Nodes, size: int, search: Search, back: Array) -> int:
    """List in `back` the sources of the non-tree edges into each node."""
    offsets, edges = nodes.offsets, nodes.edges
    numbers, order, ancestors, first_back = search
    for is_filling in range(2):
        for source in range(1, size):
            node = order[source]
            for edge in range(offsets[node], offsets[node + 1]):
                target = numbers[edges[edge]]
                if target and ancestors[target] != source and ancestors[target]:
                    first_back[target] += -1 if is_filling else 1
                    if is_filling:
                        back[first_back[target]] = source
        if not is_filling:
            for number in range(size):
                first_back[number + 1] += first_back[number]
    return 0


def link_and_evaluate(size: int, search: Search, back: Array, forest: Forest) -> int:
    """Fill `forest.dominators`, by depth-first number."""
    ancestors, first_back = search.ancestors, search.first_back
    semi, labels, dominators, buckets = forest
    for node in range(size):
        semi[node] = labels[node] = node
    for node in range(size - 1, -1, -1):
        waiting = buckets[node]  # A list, which is linked through `dominators`.
        while waiting:
            following, least = dominators[waiting], _evaluate(waiting, node, search, forest)
            dominators[waiting] = least if semi[least] < node else node
            waiting = following
        best = parent = ancestors[node]
        for edge in range(first_back[node], first_back[node + 1]):
            source = back[edge]
            best = min(
                best, semi[_evaluate(source, node, search, forest)] if source > node else source
            )
        semi[node] = best
        if best == parent:
            dominators[node] = best
        else:
            dominators[node], buckets[best] = buckets[best], node
    for node in range(1, size):
        if dominators[node] != semi[node]:
            dominators[node] = dominators[dominators[node]]
    return 0


def _evaluate(start: int, limit: int, search: Search, forest: Forest) -> int:
    """Return the node with the least semidominator on the way up to those not yet linked."""
    stack, ancestors, semi, labels = search.numbers, search.ancestors, forest.semi, forest.labels
    depth, above = 0, start
    while ancestors[above] > limit:
        stack[depth] = above
        depth, above = depth + 1, ancestors[above]
    while depth:
        depth -= 1
        node = stack[depth]
        if semi[labels[above]] < semi[labels[node]]:
            labels[node] = labels[above]
        ancestors[node] = ancestors[above]
        above = node
    return labels[start]


def gather(
    nodes: Nodes, count: int, size: int, search: Search, forest: Forest, result: Array
) -> int:
    """Fill `result` with the dominator of each node, marked or not."""
    for node in range(count):
        result[node] = nodes.parents[node]
    for number in range(1, size):
        result[search.order[number]] = search.order[forest.dominators[number]]
    return 0

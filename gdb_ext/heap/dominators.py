"""Array routines for the dominator tree: an object is kept alive only through its dominators.

This is the algorithm of Lengauer and Tarjan, with path compression and without recursion. The
simpler Semi-NCA takes quadratic time on a list whose elements are shared.
"""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.heap.engines import Array, Engine
from gdb_ext.heap.graph import Nodes

# What `shared` says of a node; zero if it is left out of the search.
_UNSEEN, _NUMBERED, _ROOT = 1, 2, 3


class Search(NamedTuple):
    """A depth-first search. Every array but `numbers` is indexed by depth-first number."""

    numbers: Array  # The depth-first number of each node.
    order: Array  # The node with each number.
    ancestors: Array


class OtherEdges(NamedTuple):
    """The edges outside the search's tree, as a linked list for each target. Zero ends a list."""

    sources: Array  # By depth-first number.
    links: Array  # Until the lists are made, each edge's target node.
    heads: Array  # By the target's depth-first number.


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
    is_dense = size > count // 64
    search = Search(
        engine.array(code, count, is_dense), *(engine.array(code, size) for _ in range(2))
    )
    sources, links = (engine.array(code, nodes.offsets[count] + 1, is_dense) for _ in range(2))
    others = OtherEdges(sources, links, engine.array(code, size))
    stack = engine.array(code, size, is_dense=False)
    total = engine.run(number_depth_first, nodes, count, shared, search, others, stack)
    engine.release(nodes.offsets, nodes.edges, shared)
    engine.run(link_other_edges, search, others, total)
    engine.release(search.numbers)
    forest = Forest(*(engine.array(code, size) for _ in range(4)))
    engine.run(link_and_evaluate, search, others, forest, stack)
    engine.release(search.ancestors, *others, forest.semi, forest.labels, forest.buckets, stack)
    result = engine.array(code, count)
    engine.run(gather, nodes, count, search, forest, result)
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
                shared[edges[edge]] = shared[node] = _UNSEEN
    marked = 1
    for node in range(count - 1, 0, -1):
        if shared[node]:
            shared[parents[node]] = _UNSEEN
            marked += 1
            if not parents[node]:
                shared[node] = _ROOT
    shared[0] = 0
    return marked


def number_depth_first(
    nodes: Nodes, count: int, shared: Array, search: Search, others: OtherEdges, stack: Array
) -> int:
    """Number the marked nodes, and list the other edges from index 1. Return where those end.

    `stack` has the next edge of each node on the way from the root.
    """
    offsets, edges = nodes.offsets, nodes.edges
    numbers, order, ancestors = search
    total, listed = 1, 1
    for root in range(1, count):
        if shared[root] != _ROOT:
            continue
        order[total] = root
        number, total, depth = total, total + 1, 0
        edge, end = offsets[root], offsets[root + 1]
        while edge < end or depth:
            if edge == end:
                number, depth = ancestors[number], depth - 1
                edge, end = stack[depth], offsets[order[number] + 1]
                continue
            target, edge = edges[edge], edge + 1
            if shared[target] == _UNSEEN:
                shared[target], numbers[target] = _NUMBERED, total
                order[total], ancestors[total], stack[depth] = target, number, edge
                number, total, depth = total, total + 1, depth + 1
                edge, end = offsets[target], offsets[target + 1]
            elif shared[target] == _NUMBERED:
                others.sources[listed], others.links[listed] = number, target
                listed += 1
    return listed


def link_other_edges(search: Search, others: OtherEdges, total: int) -> int:
    """Put each edge in its target's list. The search would wait for memory at each, if it did."""
    links, heads = others.links, others.heads
    for edge in range(1, total):
        target = search.numbers[links[edge]]
        links[edge], heads[target] = heads[target], edge
    return 0


def link_and_evaluate(search: Search, others: OtherEdges, forest: Forest, stack: Array) -> int:
    """Fill `forest.dominators`, by depth-first number."""
    ancestors = search.ancestors
    semi, labels, dominators, buckets = forest
    for node in range(len(semi) - 1, -1, -1):
        waiting = buckets[node]  # A list, which is linked through `dominators`.
        while waiting:
            following, least = dominators[waiting], _evaluate(waiting, node, search, forest, stack)
            dominators[waiting] = least if semi[least] < node else node
            waiting = following
        best = parent = ancestors[node]
        edge = others.heads[node]
        while edge and best:  # Nothing is above node zero.
            source = others.sources[edge]
            if source > node:
                best = min(best, semi[_evaluate(source, node, search, forest, stack)])
            else:
                best = min(best, source)
            edge = others.links[edge]
        semi[node], labels[node] = best, node
        if best == parent:
            dominators[node] = best
        else:
            dominators[node], buckets[best] = buckets[best], node
    for node in range(1, len(semi)):
        if dominators[node] != semi[node]:
            dominators[node] = dominators[dominators[node]]
    return 0


def _evaluate(start: int, limit: int, search: Search, forest: Forest, stack: Array) -> int:
    """Return the node with the least semidominator on the way up to those not yet linked."""
    ancestors, semi, labels = search.ancestors, forest.semi, forest.labels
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


def gather(nodes: Nodes, count: int, search: Search, forest: Forest, result: Array) -> int:
    """Fill `result` with the dominator of each node, marked or not."""
    for node in range(count):
        result[node] = nodes.parents[node]
    for number in range(1, len(search.order)):
        result[search.order[number]] = search.order[forest.dominators[number]]
    return 0

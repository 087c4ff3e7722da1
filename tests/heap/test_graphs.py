"""The kernels, on made-up graphs and made-up memory."""

import random
from types import SimpleNamespace

import networkx
import pytest

from gdb_ext.haskell.heap import tracing
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.heap.dominators import find_dominators
from gdb_ext.heap.engines import CompiledEngine, Engine
from gdb_ext.heap.graph import Nodes, Root, new_nodes, packed_roots
from gdb_ext.heap.snapshot import Space
from tests.support.building import BUILDS

HEAP, CODE = 0x42_0000_0000, 0x40_0000


@pytest.fixture(params=[Engine, CompiledEngine])
def engine(request, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(BUILDS / "cache"))
    return request.param()


def random_graph(generator):
    """A graph that is numbered breadth first from node zero, and each node's parent."""
    size = generator.randrange(2, 60)
    graph = networkx.gnm_random_graph(size, generator.randrange(2 * size), generator, True)
    graph.add_edges_from((generator.randrange(max(n - 3, 0), n), n) for n in range(1, size))
    graph.remove_edges_from([*graph.in_edges(0)])
    tree = list(networkx.bfs_edges(graph, 0))
    numbers = {0: 0} | {node: number for number, (_, node) in enumerate(tree, start=1)}
    return networkx.relabel_nodes(graph, numbers), [0, *(numbers[parent] for parent, _ in tree)]


def test_dominators_are_those_of_networkx(engine):
    for seed in range(400):
        graph, parents = random_graph(random.Random(seed))
        count, offsets, edges = len(parents), [0, 0], []
        for node in range(1, count):
            edges += graph.successors(node)
            offsets.append(len(edges))
        zeros, filled = engine.array("i", count), engine.filled
        nodes = Nodes(zeros, zeros, zeros, *(filled("i", e) for e in (parents, offsets, edges)))
        expected = {**networkx.immediate_dominators(graph, 0), 0: 0}
        assert dict(enumerate(find_dominators(engine, nodes, count))) == expected, seed


def traced(engine, heap_words, contents, root):
    """Trace a heap whose only table is that of a pair, at CODE + 16."""
    words = engine.array("q", heap_words + 24, is_dense=False)
    words[heap_words + 8], words[heap_words + 9] = 2, ClosureType.CONSTR_2_0
    for index, word in contents.items():
        words[index] = word
    space = Space(words, engine.filled("q", [CODE, CODE + 64, heap_words + 8, 1]), HEAP, heap_words)
    nodes = new_nodes(engine, SimpleNamespace(space=space), 8)
    sizes = (nodes.at.format, len(words)), ("q", len(words)), ("i", tracing.HASH_SIZE)
    sizes += ("q", tracing.HASH_SIZE), ("q", 3)
    work = tracing.Work(*(engine.array(*each, is_dense=False) for each in sizes))
    rules = tracing.GhcTracingRules(*[0] * 5, 7, 0, *(engine.filled("q", []) for _ in range(5)))
    roots = packed_roots(engine, [Root("root", [HEAP + 8 * root])])
    count = engine.run(tracing.trace, space, rules, roots, work, nodes)
    return list(nodes.at[2:count]), work.results[tracing.DAMAGED]


def test_a_heap_above_16_gigabytes(engine):
    far = (17 << 30) // 8
    pairs = {far: CODE + 16, far + 1: HEAP + 1, far + 2: HEAP + 1}
    pairs |= {0: CODE + 16, 1: HEAP + 8 * far, 2: HEAP}
    assert traced(engine, far + 8, pairs, far) == ([far, 0], 0)


def test_random_words_lead_nowhere_outside_the_heap(engine):
    damage = 0
    for seed in range(200):
        generator = random.Random(seed)
        words = [
            [CODE + 16, HEAP + generator.randrange(600), generator.getrandbits(64) - (1 << 63)]
            for _ in range(64)
        ]
        contents = {n: generator.choices(each, [4, 6, 1])[0] for n, each in enumerate(words)}
        found, damaged = traced(engine, 64, contents, generator.randrange(64))
        assert len(set(found)) == len(found) and all(contents[each] == CODE + 16 for each in found)
        damage += damaged
    assert damage > 100

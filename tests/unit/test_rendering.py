"""Folding of backtraces and rendering of values, on made-up data."""

import itertools
import random

import pytest

from gdb_ext.errors import MemoryFaultError
from gdb_ext.haskell.values.literals import integer
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.trace import Trace
from gdb_ext.model.values import Application, Infix, Items, Known, Limits, Opaque, Record
from gdb_ext.render.backtrace import problem_lines, trace_lines
from gdb_ext.render.folding import MAX_CYCLE, fold
from gdb_ext.render.many_traces import ManyTraces
from gdb_ext.render.style import PLAIN
from gdb_ext.render.value import MAX_DEPTH, show

ONE, MINUS = Known(integer(1)), Known(integer(-3))


def test_folds_expand_back_to_the_frames():
    generator = random.Random(1)
    for _ in range(150):
        frames = []
        for _ in range(generator.randrange(6)):
            cycle = generator.choices("abc", k=generator.choice([1, 2, 3, 7, 70]))
            frames += cycle * generator.choice([1, 2, 3, 4, 11])
        folds = list(fold(frames))
        assert [
            x for at, length, times in folds for x in frames[at : at + length] * times
        ] == frames
        assert [each.start for each in folds] == [0, *(each.end for each in folds)][:-1]


@pytest.mark.parametrize(
    ("frames", "folds"),
    [
        ("aaa", [(0, 1, 1), (1, 1, 1), (2, 1, 1)]),
        ("x" + "a" * 100_000 + "y", [(0, 1, 1), (1, 1, 100_000), (100_001, 1, 1)]),
        ("ab" * 9 + "a", [(0, 2, 9), (18, 1, 1)]),
        ("aaaab" * 7, [(0, 5, 7)]),
        ([*range(MAX_CYCLE)] * 3, [(0, MAX_CYCLE, 3)]),
    ],
    ids=["too few", "recursion", "mutual", "nested", "longest"],
)
def test_the_shortest_cycle_that_covers_most_is_chosen(frames, folds):
    assert list(fold(list(frames))) == folds


def applied(head, *arguments):
    return Known(Application(head, arguments))


def infix(operator, precedence, *operands):
    return Known(Infix(operator, precedence, operands))


def listed(items):
    return Known(Items("[", "]", items))


class Unreadable:
    address = 0

    def decode(self, limits):
        raise MemoryFaultError(8)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (applied("Just", MINUS), "Just (-3)"),
        (applied("P", applied("Just", ONE), applied("Nothing")), "P (Just 1) Nothing"),
        (listed(lambda: [MINUS, applied("Just", ONE)]), "[-3,Just 1]"),
        (infix(":+", 6, MINUS, infix(":*", 7, ONE, ONE)), "(-3) :+ 1 :* 1"),
        (infix(":", 5, MINUS, infix(":", 5, ONE, applied("Just", ONE))), "-3 : (1 : Just 1)"),
        (applied("Just", Known(Record("R", [("a", MINUS)], 10))), "Just (R {a = -3})"),
        (applied("P", Unreadable(), ONE), "P <unreadable: cannot read memory at 0x8> 1"),
    ],
)
def test_precedence_and_placeholders(value, text):
    assert show(value, Limits()) == text


def test_a_cycle_is_marked_but_sharing_is_not():
    parts = []
    knot, shared = Known(Application("Knot", parts), 8), Known(Application("S", [ONE]), 16)
    parts += [shared, shared, knot]
    assert show(knot, Limits()) == "Knot (S 1) (S 1) <cycle>"


def test_items_before_a_fault_are_kept():
    def items():
        yield ONE
        raise MemoryFaultError(8)

    assert show(listed(items), Limits()) == "[1,<unreadable: cannot read memory at 0x8>]"


def test_limits():
    assert show(listed(lambda: itertools.repeat(ONE)), Limits(elements=3)) == "[1,1,1,...]"
    assert show(listed(lambda: [ONE] * 3), Limits(elements=3)) == "[1,1,1]"
    deep = wide = ONE
    for _ in range(2000):
        deep, wide = applied("S", deep), applied("N", wide, wide)
    assert show(deep, Limits(depth=2)) == "S (S ...)"
    assert show(deep, Limits(elements=1 << 30, depth=1 << 30)).count("S") == MAX_DEPTH
    assert show(wide, Limits(elements=10, depth=50)).count("N") <= 100


def test_captured_variables_and_line_breaks_are_on_request():
    thunk = Known(Opaque("thunk", [MINUS]))
    assert (show(thunk, Limits()), show(thunk, Limits(captured=True))) == (
        "<thunk>",
        "<thunk (-3)>",
    )
    long = listed(lambda: [applied("A" * 50), applied("B" * 50, ONE)])
    assert show(long, Limits(pretty=True)) == f"[{'A' * 50},\n  {'B' * 50} 1]"


@pytest.mark.parametrize("count", [200, 5200], ids=["in this process", "on every core"])
def test_many_traces_are_rendered_as_each_would_be_alone(count):
    generator, traces = random.Random(count), []
    for _ in range(200):
        traces.append(trace := Trace())
        for _ in range(generator.randrange(5)):
            cycle = generator.choices(range(4), k=generator.choice([1, 2, 3, 7]))
            for pc in cycle * generator.choice([1, 1, 2, 3, 4, 30]):
                trace.add_site(Site(pc, FrameKind.RETURN))
        trace.problems += generator.choices([[], ["damage"]], [9, 1])[0]

    def lines_of(site):
        return [f"f{site.pc}", "    inlined"][: 1 + site.pc % 2]

    def alone(trace):
        lines = trace_lines(trace, lambda number: lines_of(trace.sites[number]), PLAIN)
        return "".join(f"\n  {line}" for line in [*lines, *problem_lines(trace)])

    texts = ManyTraces(lines_of, PLAIN).texts(traces * (count // 200))
    assert list(texts) == list(map(alone, traces)) * (count // 200)

"""A comparison with a partly evaluated value is either right, or left open."""

import random

from gdb_ext.model.values import Application, Infix, Items, Known, Number, Opaque, Record
from gdb_ext.render.comparison import COMPARED, is_number, shows_as
from gdb_ext.render.value import show

THUNK = Known(Opaque("thunk", is_lazy=True))


def number(value):
    return Known(Number(str(value), 11, (value,)))


def drawn(chance, depth=3):
    """A value, and the same with some of its parts left unevaluated."""
    kind = chance.choice(["number", "constructor", "record", "list"]) if depth else "number"
    if kind == "number":
        whole = lazy = number(chance.choice([1, 12]))
    else:
        parts, lazy_parts = zip(*(drawn(chance, depth - 1) for _ in range(2)), strict=True)
        head = chance.choice(["Pair", "Pai"])
        build = {
            "constructor": lambda parts: Application(head, parts),
            "record": lambda parts: Record(head, list(zip("xy", parts, strict=True))),
            "list": lambda parts: Items("[", "]", lambda: parts),
        }[kind]
        whole, lazy = Known(build(parts)), Known(build(lazy_parts))
        if kind == "list" and chance.random() < 0.3:
            lazy = Known(Infix(":", 5, [lazy_parts[0], THUNK]))
    return whole, THUNK if chance.random() < 0.1 else lazy


def test_no_thunk_leads_to_a_wrong_answer():
    chance, answers = random.Random(24), []
    for _ in range(2000):
        depth = chance.randrange(4)
        (whole, lazy), (other, _) = drawn(chance, depth), drawn(chance, depth)
        for text in (show(whole, COMPARED), show(other, COMPARED)):
            truth = show(whole, COMPARED) == text
            assert shows_as(whole, text) is truth
            answers.append(shows_as(lazy, text))
            assert answers[-1] in (truth, None), (show(lazy, COMPARED), text)
    assert set(answers) == {True, False, None}


def test_what_is_evaluated_can_rule_a_text_out():
    just = Known(Application("Just", [THUNK]))
    assert (shows_as(just, "Nothing"), shows_as(just, "Just 3")) == (False, None)
    assert [is_number(value, 3) for value in (number(3), just, THUNK)] == [True, False, None]

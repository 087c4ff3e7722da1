"""A value that gdb has kept reads as it did, or says that it is gone. It never reads as another."""

import re

import pytest

from tests.support.building import haskell, with_variables
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb

RUN = "run >/dev/null"
GONE = "<gone: the program has run on, and the collector may have moved this value>"
KEPT = ["$1", "$kept", "$2", "$3"]


def bare(outputs):
    return [re.sub(r"^\$\d+ = ", "", output) for output in outputs]


def check_over_collections(built, name):
    """Each call of `report` has another order, which the collector puts where the last one was."""
    keeping = [f"print {name}", f"set $kept = {name}", f"hs print {name}", f"print $hs({name})"]
    later = [f"output {kept}" for kept in KEPT]
    outputs = debug(built, "break report", RUN, *keeping, *later, *["continue", *later] * 3)
    first = outputs[6:10]
    assert set(first) == {bare(outputs)[2]} and re.search(r"quantity = 1\b|Order 1\b", first[0])
    for start in (11, 16, 21):
        for shown in outputs[start : start + 4]:
            assert shown == GONE or re.search(r"quantity = 1\b|Order 1\b", shown), outputs


@every_ghc
def test_a_named_variable(series):
    check_over_collections(with_variables("expressions", series), "order")


def test_a_traced_variable():
    check_over_collections(with_variables("expressions", flags="-O1"), "order")


@pytest.mark.parametrize("flags", ["-g -O0", "-g -O0 -threaded"])
def test_a_variable_by_position(flags):
    check_over_collections(haskell("expressions", flags=flags), "arg2")


def test_a_number_is_kept_for_good_and_a_pointer_until_the_next_collection():
    built = with_variables("expressions")
    outputs = debug(
        built,
        *("break report", RUN, "print retries", "print order", "next", "output $2"),
        *("continue", "output $1", "output $2.quantity", "output $2"),
    )
    assert outputs[5].startswith("Order {quantity = 1, ")
    assert outputs[-3:] == ["3", "1", GONE]


def test_a_runtime_in_a_shared_library():
    """The symbol file cannot reach its count of collections."""
    check_over_collections(with_variables("expressions", "9.0", "-O1 -dynamic"), "order")


def test_a_kept_value_does_not_disturb_a_step():
    built = with_variables("expressions", flags="-O1")
    *_, stepped, counted = debug(
        built, "break report", RUN, "print order", "set $kept = order", "next", "next 2"
    )
    assert "@report" in stepped and len(re.findall(r"(?m)^\d+\t", counted)) == 2


def test_a_value_from_an_earlier_run_is_gone():
    built = with_variables("expressions")
    *_, kept = debug(built, "break report", RUN, "print order", "delete", "break cost", RUN, "p $1")
    assert kept == f"$2 = {GONE}"

"""Every variable in scope has its value and type, in callers too."""

import re

import pytest

from tests.support.building import with_variables
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb


def listed(*outputs):
    """The variables in the output of `info args` and `info locals`, without the places of code."""
    pairs = re.findall(r"(?m)^(\S+) = (.*)$", "\n".join(outputs))
    return {name: re.sub(r" Main\.hs:\d+", "", value) for name, value in pairs}


IN_TOTAL = {"price": "50", "quantity": "2", "rate": "10", "exempt": "False"}
PART, TAX = "<function Main.total.part>", "<thunk Main.total.tax>"
AT_LINES = {
    "value": {"arg1": "Item {cost = 30, count = 4}", "c": "30", "n": "4"},
    "wild": {"arg1": "Item {cost = 30, count = 4}", "cost": "30", "count": "4"},
    "circle": {"scale": "2", "arg2": "Circle 7", "r": "7"},
    "total": IN_TOTAL | {"net": "<thunk Main.total.net>", "tax": TAX, "part": PART},
    "tax": IN_TOTAL | {"net": "100", "part": PART},
    "part": IN_TOTAL | {"whole": "100", "net": "100", "tax": TAX},
    "fee-guard": {"amount": "3", "limit": "<thunk Main.fee.limit>"},
    "fee-otherwise": {"amount": "3", "limit": "101"},
    "clean-body": {"arg1": "[1,<thunk Main.variables>]"},
    "unboxed-body": {"n": "4#", "d": "2.5##", "m": "5#"},
    "shadow": {"x": "2"},
    "work-4": {"name": '<thunk "n">', "a": "1", "b": "2", "c": "'c'", "verbose": "True"},
}


@every_ghc
def test_every_kind_of_binding(series):
    built = with_variables("probed_steps", series)
    commands = [f"tbreak {built.at(mark)}" for mark in AT_LINES]
    for number in range(len(AT_LINES)):
        commands += ("continue" if number else "run variables +RTS -V0", "info args", "info locals")
    outputs = debug(built, *commands, "whatis b", "whatis name")[len(AT_LINES) :]
    shown = {mark: listed(*outputs[3 * n + 1 : 3 * n + 3]) for n, mark in enumerate(AT_LINES)}
    assert shown == AT_LINES
    assert outputs[-2:] == ["type = Int", "type = String"]


@every_ghc
def test_conditions_on_pattern_variables_and_arguments(series):
    built = with_variables("probed_steps", series)
    outputs = debug(
        built,
        f"break {built.at('circle')} if r == 7",
        "run variables",
        "continue",
        "break sink if n == 700",
        "run deep",
        "print arg3",
    )
    assert outputs[0].count("\n") == 0
    assert "Main.area (scale=2, arg2=Circle 7, r=7)" in outputs[1]
    assert "exited normally" in outputs[2]
    assert outputs[-1] == "$1 = 700"


def waiting_calls(built, options):
    """The variables of each waiting call of `sink`, after several collections."""
    outputs = debug(
        built,
        f"break {built.at('collected')}",
        f"run deep +RTS -A64k {options}",
        "hs threads",
    )
    thread = re.search(r"(?m)^\W*(\d+): .*Main\.sink", outputs[-1])[1]
    trace = debug(
        built,
        f"break {built.at('collected')}",
        f"run deep +RTS -A64k {options}",
        f"hs thread {thread}",
        "set print elements 4",
        "bt full",
    )[-1]
    frames = re.split(r"(?m)^#", trace)
    return [frame for frame in frames if re.search(rf"Main\.sink \(.*{built.at('sink')}\n", frame)]


@pytest.mark.parametrize("options", ["", "-c", "-G1", "-G3"])
def test_each_caller_has_its_own_values_after_collections(options):
    calls = waiting_calls(with_variables("probed_steps"), options)
    assert len(calls) == 700
    for n, call in enumerate(calls, start=1):
        assert f"n={n}," in call
        assert f"live = [{n},{n},{n},{n}" in call
        assert f"small = Just {n}\n" in call  # It is dead, but small.
        assert ("dead=<collected>" if n < 700 else "dead=[]") in call


def test_the_non_moving_collector_claims_nothing_false():
    calls = waiting_calls(with_variables("probed_steps"), "-xn")
    assert len(calls) == 700
    for n, call in enumerate(calls, start=1):
        assert "<collected>" not in call
        assert "live = <not tracked by this collector>" in call
        assert re.search(rf"n=({n}|<not tracked by this collector>),", call)


def test_a_closure_without_a_probe_is_named_by_the_code_that_makes_it():
    built = with_variables("probed_mixed", flags="-O0 -threaded")
    outputs = debug(built, f"break {built.at('neighbours')}", "run", "print pair")
    closure = f"Main.neighbours.pair {built.at('pair')}"
    assert outputs[-1] == f"$1 = (<function {closure}>,<thunk {closure}>)"


def test_a_librarys_synonym_and_an_empty_buffer():
    built = with_variables("probed_mixed", flags="-O0 -threaded")
    outputs = debug(built, f"break {built.at('libraries')} if key == 1", "run")
    assert 'Main.fromLibraries (key=1, bytes="")' in outputs[-1]


def test_the_arguments_of_a_function_with_an_inline_pragma():
    built = with_variables("probed_mixed", flags="-O0 -threaded")
    assert "(result=(), n=3)" in debug(built, "break Main.inlined", "run")[-1]

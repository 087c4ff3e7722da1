"""Conditions in Haskell: checked when they are set, and kept like any other."""

import re

import pytest

from tests.expressions.test_evaluating import outputs_of
from tests.support.building import with_variables
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb


def collatz(n):
    while n != 1:
        yield n
        n = n // 2 if n % 2 == 0 else 3 * n + 1


@every_ghc
def test_a_condition_stops_at_the_right_calls(series):
    built = with_variables("evaluated", series)
    conditions = {
        'invoice if customer order == "cy" && count /= 1': 1,
        "invoice if tier order == Gold": 2,
        'price if name == "bob" && n < 3 || rate == 0.1': 2,
        'price if name /= "bob" && name > "a" && n >= 4': 1,
        "invoice if (== 42) <$> readIORef counter": 3,
        "price if rate > 2 && n /= (-2)": 1,
        "price if n == 18446744073709551618": 1,  # As an Int, that is 2.
        f"{built.at('even')} if n > 1000 && n `mod` 4 == 0": sum(
            n > 1000 and n % 4 == 0 for n in collatz(27)
        ),
    }
    commands = [f"hs break {condition}" for condition in conditions]
    commands.append(f"run >{built.folder}/out +RTS -V0")
    commands += ["continue"] * sum(conditions.values())
    table = outputs_of(built, *commands, "info breakpoints")[-1]
    assert list(map(int, re.findall(r"hit (\d+) time", table))) == list(conditions.values())


def test_a_bad_condition_is_refused_when_it_is_set():
    outputs = outputs_of(
        with_variables("evaluated"),
        "hs break invoice if count",
        "hs break invoice",
        "break invoice if count == 3",
        "hs condition $bpnum nothing == 1",
        "hs condition 99 True",
        "info breakpoints",
    )
    assert outputs[0].startswith("<expression>:1:1: Couldn't match") and "Bool" in outputs[0]
    assert outputs[1] == "Usage: hs break LOCATION if EXPR"
    assert "not in scope: nothing" in outputs[3] and "99" in outputs[4]
    assert outputs[5].count("breakpoint ") == 1 and "stop only if count == 3" in outputs[5]


def test_conditions_survive_a_saved_file_and_a_rerun(tmp_path):
    built, saved = with_variables("evaluated"), tmp_path / "saved"
    condition = 'hs condition 1 customer order `elem` ["cy", "é\\"\\\\"]'
    outputs_of(built, "break invoice", condition, f"save breakpoints {saved}")
    again = (f"run >{tmp_path}/out", "hs eval count")
    outputs = outputs_of(built, f"source {saved}", *again, *again, "hs condition 1", *again)
    assert outputs[2:5:2] == ["3", "3"] and outputs[-1] == "1"


def test_a_definition_can_be_made_before_the_program_runs(tmp_path):
    commands = "hs eval let third = (== 3)", "hs break invoice if third count", f"run >{tmp_path}/o"
    assert "count=3" in outputs_of(with_variables("evaluated"), *commands)[-1]


def test_a_condition_that_throws_stops_and_says_so():
    built = with_variables("evaluated")
    stop = outputs_of(
        built, "hs break invoice if 1 `div` (count - 2) > 5", f"run >{built.folder}/out"
    )
    assert "throws ArithException: DivideByZero" in stop[1] and "count=2" in stop[1]


@pytest.mark.parametrize("way", ["", "-threaded"])
def test_the_thread_in_conditions_and_dprintf(way):
    built = with_variables("evaluated", flags=f"-O0 {way}")
    waiting, out = built.at("waiting"), f">{built.folder}/out"
    dprintf = f'dprintf {waiting},"in %d: %s\\n", $hs_thread, $hs_eval("ticket * 2")'
    thread = int(re.search(r"in (\d+): 154\n", outputs_of(built, dprintf, f"run {out}")[1])[1])
    outputs = outputs_of(
        built,
        f"break {waiting} if $hs_thread == {thread + 1}",
        f"hs break {waiting} if $hs_thread == {thread} && ticket == 77",
        f"break {waiting} if $hs_thread == {thread}",
        f"run {out}",
        "hs threads",
        "info breakpoints",
    )
    assert re.search(rf"(?m)^\* {thread}\b", outputs[4])
    assert ["hit 1 time" in entry for entry in re.split(r"(?m)^\d", outputs[5])[1:]] == [
        False,
        True,
        True,
    ]

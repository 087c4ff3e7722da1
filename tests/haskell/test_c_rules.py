"""Conditions and formats mean what a Haskell programmer takes them to, or say that they do not."""

import re

import pytest

from tests.support.building import run, with_variables
from tests.support.debugging import debug

pytestmark = pytest.mark.gdb

RUN = "run >/dev/null"


def turns(built, *conditions, force="off"):
    """The calls of `visit` at which each condition holds."""
    commands = [f"set hs force {force}"]
    for number, condition in enumerate(conditions, start=1):
        commands += [f'dprintf visit,"log {number} %d\\n", turn', f"condition {number} {condition}"]
    output = debug(built, *commands, RUN)[-1]
    numbers = range(1, len(conditions) + 1)
    return ["".join(re.findall(rf"(?m)^log {number} (\d)", output)) for number in numbers]


def test_conditions_as_they_would_be_written_in_haskell():
    conditions = {
        "ratio == 0.1": "1",
        "ratio <= 0.2": "12",
        '$hs_is(name, "n2")': "2",
        r'$hs_is(name, "\"n2\"")': "2",
        '$hs_is(colour, "Main.Blue")': "3",
        '$hs_is(cash, "-0.50")': "2",
        '$hs_forced("turn > limit")': "3",
    }
    assert turns(with_variables("c_rules"), *conditions) == list(conditions.values())


def test_conditions_that_cannot_mean_that():
    limit, name, power, _, _, _, stop, printed = debug(
        with_variables("c_rules"),
        *("break visit if turn > limit", 'break visit if name == "n2"', "tb visit if turn^2 == 9"),
        *("delete", "set hs force on", "break visit if turn > limit", RUN, "print limit"),
    )
    assert "has no condition now: gdb takes `limit` for the address of code" in limit
    assert "has no condition now: `name` is not a number to gdb; compare it by $hs_is" in name
    assert "^ is C's exclusive or" in power
    assert "turn=3" in stop and printed.endswith("not its value>")


def test_formats_and_library_newtypes():
    built = with_variables("c_rules")
    *_, formatted, cash, summed = debug(
        built,
        *("break visit", RUN, 'hs printf "%d %x %c\\n", bytes, bytes + 1, letter'),
        *("output cash", "hs force summed"),
    )
    assert formatted == f"5000000001 {5000000002:x} é"
    assert f"({cash},Sum {{getSum = 1}})" in run([built.binary])
    assert summed == "1 <inside a Sum>"


def test_an_optimised_result_is_not_taken_for_the_whole_or_for_signed():
    built = with_variables("c_rules", flags="-O1")
    *_, part, _, word = debug(
        built, "break tally", "break fromTop", RUN, "finish", "continue", "finish"
    )
    assert re.search(r"Value returned is (6# <from within the Tally>|an unboxed )", part)
    assert f"<or {run([built.binary]).split()[-1]} as Word64>" in word


def test_a_breakpoints_commands_run_after_its_stop_is_shown(tmp_path):
    script = tmp_path / "script"
    script.write_text("tbreak visit\ncommands\necho commands\\n\nend\ndisplay/x 1\n" + RUN)
    (output,) = debug(with_variables("c_rules"), f"source {script}")
    assert re.search(r"Main.visit \(turn=1, .*\n.*\n1: /x 1 = 0x1\ncommands$", output), output

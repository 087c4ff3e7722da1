"""`hs catch -failure`, and steps in tests, against what real frameworks report themselves."""

import re
import subprocess
from typing import NamedTuple

import pytest

from tests.support.building import haskell, toolchain, with_variables
from tests.support.debugging import debug, frames
from tests.support.editors import dap
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb
VERDICT = re.compile(r"^(?:Test|Property) failed.*?(?: at (\S+))?:\n((?:  .*\n)*)", re.M)
LOOK = ("info args", "info locals")


class Stop(NamedTuple):
    mark: str
    verdict: str
    variables: dict


def flags(series):
    return f"-O0 -threaded -package-db={toolchain(f'testing-{series}')}"


def suite(name, series="9.6"):
    return with_variables(f"failing_{name}", series, flags(series))


def stops_of(built, arguments, count, tmp_path):
    """Run a suite that must stop `count` times. Return the stops, and what the program printed."""
    printed = tmp_path / "printed"
    commands = ["hs catch -failure", f"run {arguments} >{printed} 2>&1"]
    outputs = debug(built, *commands, *[*LOOK, "continue"] * count)[1:]
    assert "exited" in outputs[-1], outputs[-1]
    stops = []
    for stop, arguments, local in zip(outputs[::3], outputs[1::3], outputs[2::3], strict=False):
        verdict = VERDICT.search(stop + "\n")
        assert verdict, stop
        variables = dict(re.findall(r"^(\w+) = (.*)", f"{arguments}\n{local}", re.M))
        stops.append(Stop(built.mark_of(verdict[1]), verdict[2], variables))
    return stops, printed.read_text()


@every_ghc
def test_hspec_stops_once_for_each_failure(series, tmp_path):
    built = suite("hspec", series)
    marks = set(re.findall(r"@(fails-\w+)", (built.folder / "Main.hs").read_text()))
    stops, printed = stops_of(built, "--no-color -j2 +RTS -N2", len(marks), tmp_path)
    found = {stop.mark: stop for stop in stops}
    assert found.keys() == marks
    # One example ignores the result of a property of its own.
    assert f" {len(marks) - 1} failures, 1 pending" in printed
    for mark in ("plain", "caller", "silent", "hooks", "around", "rethrown", "helper", "one"):
        for line in found[f"fails-{mark}"].verdict.splitlines():
            assert line.strip() in printed or "shown from the history" in line
    assert found["fails-plain"].verdict == "  expected: 6\n   but got: 5\n"
    assert "empty list" in found["fails-raising"].verdict
    for mark, name, value in [
        ("plain", "got", "5"),
        ("raising", "numbers", "[]"),
        ("helper", "size", "5"),
        ("caller", "each", "9"),
        ("around", "resource", "7"),
        ("rethrown", "inner", "7"),
        ("expects", "twice", "20"),
        ("hooked", "m", "5"),
        ("counted", "k", "7"),
    ]:
        assert found[f"fails-{mark}"].variables[name] == value


@every_ghc
def test_tasty_and_hunit(series, tmp_path):
    built = suite("tasty", series)
    stops, printed = stops_of(built, "tasty -j1", 5, tmp_path)
    marks = ["fails-case", "fails-steps", "fails-share", "inserts", "fails-foreign"]
    assert [stop.mark for stop in stops] == marks
    assert "5 out of 7 tests failed" in printed
    assert stops[0].variables["got"] == "5"
    assert stops[1].verdict == "  too small\n"
    assert re.search(r"\n +{x}\n".format(**stops[3].variables), printed)
    stops, printed = stops_of(built, "hunit", 3, tmp_path)
    assert [stop.mark for stop in stops] == ["fails-hunit", "fails-share", "fails-share"]
    assert "Errors: 2  Failures: 1" in printed
    assert stops[0].verdict == "  six\n  expected: 6\n   but got: 5\n"
    assert stops_of(built, "alone", 1, tmp_path)[0][0].mark == "fails-alone"


# For each failing property in turn: its last line, and its arguments as QuickCheck shows them.
PROPERTIES = {
    "inserts": ["x", "xs"],
    "mirror": ["t"],
    "filtered": ["n"],
    "nested": ["Positive count", "items"],
    "throws": ["NonNegative n"],
    "monadic": ["n"],
    "slow": ["values"],
}


@every_ghc
@pytest.mark.parametrize("seed, runtime", [(1, ""), (2, "+RTS -A64k")])
def test_a_property_stops_with_the_counterexample_that_is_printed(series, seed, runtime, tmp_path):
    built = suite("tasty", series)
    printed = tmp_path / "printed"
    commands = ["hs catch -failure", f"run quickcheck {seed} {runtime} >{printed}"]
    for arguments in PROPERTIES.values():
        commands += [*(f"hs force {name.split()[-1]}" for name in arguments), "continue"]
    outputs = iter(debug(built, *commands, "continue")[1:])
    plain = subprocess.run([built.binary, "quickcheck", str(seed)], capture_output=True, text=True)
    assert printed.read_text() == plain.stdout  # That includes how often a property has run.
    reports = re.split(r"(?m)^\*\*\* Failed!.*\n", plain.stdout)[1:]
    for (mark, arguments), report in zip(PROPERTIES.items(), reports, strict=False):
        stop = VERDICT.search(next(outputs))
        assert stop[1] == built.at(mark)
        assert "inferred" not in stop[2]
        for name, shown in zip(arguments, report.splitlines(), strict=False):
            assert f"\n    {shown}\n" in stop[2]
            value = re.sub(r"^\$\d+ = ", "", next(outputs))
            if " " in name:
                value = "{0} {{get{0} = {1}}}".format(name.split()[0], value)
            assert value == shown
    assert "no call of the property has failed" in next(outputs)
    assert "exited normally" in next(outputs)


def test_a_call_that_has_left_the_history_is_not_replaced_by_another():
    stop = debug(suite("tasty"), "hs catch -failure", "run long")[1]
    assert "counterexample:\n    0\n  (the history no longer has the failing call;" in stop
    assert "Main." not in stop


def test_the_code_under_test_can_be_entered_with_the_counterexample():
    built = suite("tasty")
    commands = ["hs catch -failure", "ignore 1 1", "run quickcheck 1", "print t", "hs forward"]
    *_, value, entered = debug(built, *commands)
    assert f"Main.mirror (arg1={value.partition(' = ')[2]}," in entered


@pytest.mark.parametrize("command", ["next", "finish"])
def test_a_step_from_the_end_of_a_test_keeps_control(command):
    for name, arguments, mark in ("hspec", "-m steps", "second"), ("tasty", "hunit", "fails-hunit"):
        built = suite(name)
        start = f"break {built.at('first-ends')}"
        trace = debug(built, start, f"run {arguments}", command, "bt 1")[-1]
        assert frames(trace)[0].place == built.at(mark)


def test_next_over_a_failing_expectation_stops_at_the_failure():
    built = suite("hspec")
    commands = ["hs catch -failure", f"break {built.at('fails-plain')}", "run -m doubles", "next"]
    stop, exception = debug(built, *commands, "hs force $hs_exception")[-2:]
    assert f"Test failed at {built.at('fails-plain')}:" in stop
    assert "HUnitFailure" in exception


def test_a_build_without_probes_says_what_is_missing(tmp_path):
    built = haskell("failing_tasty", "9.6", f"-g {flags('9.6')}")
    assert "this is not a debug build" in debug(built, "hs catch -failure")[0]
    stops, _ = stops_of(built, "tasty -j1 -p '!/dies/'", 4, tmp_path)
    assert all("needs a debug build" in stop.verdict for stop in stops)
    assert "but got: 5" in stops[0].verdict
    assert f"reported at {built.at('fails-case')}:" in stops[0].verdict
    assert "counterexample:" in stops[2].verdict


def test_the_option_stands_alone_and_is_saved(tmp_path):
    built, saved = suite("tasty"), tmp_path / "saved"
    commands = ["hs catch -failure ErrorCall", "hs catch -failure", f"save breakpoints {saved}"]
    assert debug(built, *commands)[0] == "-failure takes no types and no other option."
    assert "Test failed at" in debug(built, f"source {saved}", "run alone")[1]


def test_an_editor_has_the_tests_frame_on_top():
    built = suite("tasty")
    with dap() as client:
        client.ask("setExceptionBreakpoints", filters=["haskell-failure"])
        client.tell("launch", program=str(built.binary), args=["tasty", "-j1"])
        stop = client.resume("configurationDone")
        assert "but got: 5" in stop["text"]
        for mark in ("fails-case", "fails-steps", "fails-share", "inserts"):
            top = client.ask("stackTrace", threadId=stop["threadId"])["stackFrames"][0]
            assert (stop["reason"], top["line"]) == ("exception", built.line(mark))
            stop = client.resume("continue", threadId=stop["threadId"])

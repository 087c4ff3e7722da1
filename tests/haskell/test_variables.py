"""Variables by their source names, compared with what the program's own `show` prints."""

import re
import shutil

import pytest

from tests.support.building import haskell, run, with_variables
from tests.support.debugging import debug, frames, inspect, names, session
from tests.support.editors import dap, mi
from tests.support.matrix import both_builds, every_ghc

pytestmark = pytest.mark.gdb

RUN = "run >/dev/null"


def program(series="9.6", level="-O0"):
    return with_variables("variables", series, level)


def truth(built):
    """The last value that the program shows for each name."""
    return dict(re.findall(r"(?m)^show (\S+) = (.*)", run([built.binary])))


def listed(*outputs):
    return dict(re.findall(r"(?m)^ *(\S+) = (.*)", "\n".join(outputs)))


def bare(outputs):
    return [re.sub(r"^\$\d+ = ", "", each) for each in outputs]


def to_second_invoice(built):
    return ["break invoice if count > 10", RUN, f"tbreak {built.at('told')}", "continue"]


@every_ghc
@both_builds
def test_names_types_fields_and_conditions(series, level):
    built = program(series, level)
    *_, arguments, variables, quantity, shelf, total, of_order, of_gross, completed = debug(
        built,
        *to_second_invoice(built),
        *("info args", "info locals", "print order.quantity", "print order.size.shelf"),
        *("print order.size.width + count", "whatis order", "whatis gross", "complete print ord"),
    )
    shown = truth(built)
    assert listed(arguments, variables) == {key: shown[key] for key in ("order", "count", "gross")}
    assert bare([quantity, shelf, total]) == ["12", "200", "15"]
    assert [of_order, of_gross] == ["type = Order", "type = Double"]
    assert "print order" in completed.splitlines()


@every_ghc
@both_builds
def test_types_make_values_exact(series, level):
    built = program(series, level)
    *_, arguments = debug(built, f"break {built.at('exact')}", RUN, "info args")
    shown = truth(built)
    expected = {key: shown[key] for key in ("blank", "owner", "level", "box")}
    assert listed(arguments) == {**expected, "factor": "0.75##"}


@every_ghc
def test_a_function_that_only_main_calls_keeps_its_frame(series):
    _, stop, backtrace = debug(program(series), "break spelled", RUN, "bt")
    assert "Main.spelled (total'=7, größe=8)" in stop
    assert names(frames(backtrace))[:2] == ["Main.spelled", "Main.main"]


@both_builds
def test_primes_and_unicode(level):
    built = program(level=level)
    outputs = debug(built, f"break {built.at('spelled')}", RUN, "hs print total'", "print größe")
    assert bare(outputs[2:]) == [truth(built)["total'"], truth(built)["größe"]]


@every_ghc
@both_builds
def test_shadowing(series, level):
    built = program(series, level)
    marks = [f"break {built.at(mark)}" for mark in ("outer", "inner", "outer-again")]
    outputs = debug(built, *marks, RUN, *["print n", "continue"] * 3)
    shown = truth(built)
    assert bare(outputs[4::2]) == [shown["outer"], shown["inner"], shown["outer"]]


@every_ghc
@both_builds
def test_callers_live_and_in_a_core_without_sources(series, level, tmp_path):
    built = program(series, level)
    stop = [f"break {built.at('deliver')}", RUN, "continue", f"gcore {tmp_path}/core"]
    *_, live = debug(built, *stop, "bt full 2")
    shown = truth(built)
    assert listed(live) == {"copies": shown["copies"], "gross": shown["gross"]}
    assert f"Main.invoice (order={shown['order']}, count=12)" in live
    shutil.copy(built.binary, tmp_path)
    hidden = ["-iex", f"set substitute-path {built.folder} /nowhere"]
    assert debug([*hidden, tmp_path / "main", tmp_path / "core"], "bt full 2") == [live]


@both_builds
def test_the_first_breakpoint_in_a_module_is_where_later_ones_are(level):
    built = program(level=level)
    *_, listed = debug(built, *[f"break {built.at('last')}"] * 2, "info breakpoints")
    first, second = re.findall(r" y +(0x\w+)", listed)
    assert first == second


@both_builds
def test_display_and_dprintf(level):
    built = program(level=level)
    logged = f'dprintf {built.at("last")},"log %d %.1f %s\\n", count, gross, order.customer'
    *_, stepped, rest = debug(
        built, *to_second_invoice(built), logged, "display gross", "next", "continue"
    )
    assert 'log 12 30.0 "ann"' in stepped + rest
    assert "1: gross = 30.0" in stepped


@both_builds
def test_names_by_position_still_work_and_are_not_listed(level):
    *_, arguments, variables, second = debug(
        program(level=level), "break invoice", RUN, "info args", "info locals", "print arg2"
    )
    assert bare([second]) == ["5"]
    assert "arg" not in arguments + variables


def test_a_breakpoint_comes_after_the_bangs_of_its_patterns():
    _, stop = debug(program(), "break countdown if left == 3", RUN)
    assert "Main.countdown (left=3, sofar=204)" in stop and "cannot read" not in stop


def test_a_condition_on_a_thunk_is_explained():
    _, stop = debug(with_variables("expressions"), "break charge if amount == 20", RUN)
    assert re.search(r"cannot read amount, which is <thunk Main.main .*`set hs force on`", stop)


@every_ghc
def test_an_optimised_loop(series):
    built = program(series, "-O1")
    *_, arguments = debug(built, "break countdown if left == 3", RUN, "info args")
    assert listed(arguments.replace(" <name inferred>", "")) == {"left": "3", "sofar": "204"}


@every_ghc
def test_plain_ghc_names_parameters_and_points_to_fun_ghc(series):
    built = haskell("variables", series)
    start, (_, stop, *failed, _) = session(built, "break countdown", RUN, "p gross2", "p 1", "p 2")
    assert "Main.countdown (left=20, sofar=0)" in stop
    assert (start + "".join(failed)).count("build with `fun-ghc`") == 1
    assert "build with `fun-ghc`" in inspect("doctor", built.binary).stdout
    assert "named and typed" in inspect("doctor", program(series).binary).stdout


@both_builds
def test_a_module_with_only_types_loads_without_a_warning(level):
    assert session(program(level=level), "echo").start == ""


def test_print_does_not_pass_code_off_as_a_value():
    *_, shown = debug(haskell("variables"), "break invoice", RUN, "print gross")
    assert "not its value" in shown
    assert "0x" not in shown


@both_builds
def test_an_editor_under_mi(level):
    built = program(level=level)
    with mi(built) as client:
        client.ask(f"-break-insert -i 1 {built.at('told')}")
        client.resume("-exec-run")
        variables = client.ask("-stack-list-variables --all-values")["variables"]
        assert {each["name"]: each["value"] for each in variables}["gross"] == "30.0"
        client.ask("-var-create order * order")
        children = client.ask("-var-list-children --all-values order")["children"]
        assert {each["exp"]: each["value"] for each in children}["quantity"] == "12"


@both_builds
def test_an_editor_under_dap(level):
    built = program(level=level)
    with dap() as client:
        client.tell("launch", program=str(built.binary))
        source = {"path": str(built.folder / "Main.hs")}
        places = [{"line": built.line("told"), "condition": "count > 10"}]
        client.ask("setBreakpoints", source=source, breakpoints=places)
        stop = client.resume("configurationDone")
        frame = client.ask("stackTrace", threadId=stop["threadId"])["stackFrames"][0]["id"]
        hover = client.ask("evaluate", expression="order.quantity", frameId=frame, context="hover")
        assert hover["result"] == "12"
        scopes = client.ask("scopes", frameId=frame)["scopes"][:2]
        found = [
            client.ask("variables", variablesReference=s["variablesReference"]) for s in scopes
        ]
        values = {each["name"]: each["value"] for part in found for each in part["variables"]}
        assert values == {key: truth(built)[key] for key in ("order", "count", "gross")}

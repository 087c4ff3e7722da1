"""`hs trace` and `hs catch -nan`. The program prints the true results among the log's lines."""

import re

import pytest

from tests.history.scenes import logged, outputs, program
from tests.support.building import run, with_variables
from tests.support.debugging import debug, running
from tests.support.matrix import every_ghc
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb
FIB_2 = ["Main.fib (n=2)", "  Main.fib (n=1) = 1", "  Main.fib (n=0) = 0", "Main.fib (n=2) = 1"]


@every_ghc
def test_calls_are_nested_and_in_order_with_the_output(series):
    built = program(series)
    made, shown = outputs(built, "hs trace fib twice constant bump", "run loops")
    assert made.endswith("Breakpoint 1 traces Main.fib, Main.twice, Main.constant, Main.bump.")
    lines = logged(shown)
    assert lines[:8] == [
        "Main.fib (n=3)",
        *(f"  {line}" for line in FIB_2),
        "  Main.fib (n=1) = 1",
        "Main.fib (n=3) = 2",
        "2",
    ]
    assert lines[-6] == "Main.twice (n=21) = 42#"
    assert re.fullmatch(r"Main.constant \(kept=1, arg2=<thunk .*>\) = 1", lines[-5])
    assert lines[-4:] == ["(42,1)", "Main.bump (by=2) = (7,7)", "(7,7)", "36"]
    printed = [line for line in lines if "Main." not in line]
    assert printed == run([built.binary, "loops"]).splitlines()


def test_a_loop_of_tail_calls_stays_flat_and_goes_to_a_file(tmp_path):
    log = tmp_path / "a log"
    shown = outputs(program(), f'hs trace -file "{log}" sum*', "run long +RTS -A8k -K8k")[1]
    lines = logged(log.read_text())
    assert logged(shown) == ["12502500", "1"]
    # A collection may come between a call and its result, which then has a line of its own.
    calls = list(dict.fromkeys(re.findall(r"n=(\d+)\)", "\n".join(lines))))
    assert len(lines) in (5001, 5002)
    assert calls == sorted(calls, key=int, reverse=True)
    assert all(line.startswith("= Main.sumTo (") for line in lines[1:-1])
    assert lines[-1].endswith("n=0) = 12502500")


def test_exceptions_and_a_direct_exit():
    shown = logged(outputs(program(), "hs trace price fib", "run raise exit")[1])
    assert shown[0].endswith(') raised ErrorCall: "Map.!: given key is not an element in the map"')
    assert shown[1:] == ["failed", *FIB_2, "1", "Main.fib (n=1) = 1"]


def test_the_log_comes_before_an_uncaught_exception():
    shown = logged(outputs(program(), "hs trace report", "run thunk")[1])
    assert shown[-3].endswith(" raised ArithException: DivideByZero")
    assert shown[-2:] == ["done", "main: divide by zero"]


def test_a_module_is_its_top_level_functions():
    shown = "\n".join(logged(outputs(program(), "hs trace Main", "run nan")[1]))
    assert set(re.findall(r"Main\.[\w.]+(?= \(|$)", shown, re.M)) == {
        f"Main.{name}" for name in ("main", "scene", "scaled", "spread", "ratio")
    }


@every_ghc
def test_conditions_on_arguments_and_on_the_result(series):
    built = program(series)
    traces = ["hs trace fib if n == 2", "hs trace -stop tick if odd result && step > 2"]
    asked = ["hs eval (step, result)", "print $hs_result", "hs condition 2 step == 8", "continue"]
    first, both, result, _, second, finished = outputs(
        built, *traces, "run loops", *asked, "finish"
    )[2:]
    assert logged(first)[0] == "Main.fib (n=2) = 1"
    assert re.findall(r"\] Main.tick .*step=(\d+)\) = (\d+)", first) == [("3", "3")]
    assert (marks(first), both, result) == (["old"], "(3,3)", "$1 = 3")
    assert marks(second) == ["tick"]
    assert finished.endswith("Value returned is $2 = 28")


def test_it_is_a_breakpoint_like_any_other(tmp_path):
    built, saved = program(), tmp_path / "saved"
    commands = ["hs trace fib", f"save breakpoints {saved}", "disable 1", "run exit", "enable 1"]
    shown = outputs(built, *commands, "break @after", "run long", "delete 1", "continue")
    assert (logged(shown[3]), logged(shown[-1])) == ([], ["1"])
    assert logged(outputs(built, f"source {saved}", "run exit")[1]) == ["Main.fib (n=1) = 1"]


def test_the_log_comes_before_a_stop():
    shown = logged(outputs(program(), "hs trace size", "break fib", "run collect")[2])
    assert re.match(r"Main.size \(items=", shown[0])


def test_an_attached_process_is_left_as_it_was():
    built = program(way="-threaded")
    with running(built, "threads") as process:
        look = ["print (long) fun_is_tracing", "hs trace fib", "print (long) fun_is_tracing"]
        assert debug(["-p", str(process.pid)], *look)[::2] == ["$1 = 0", "$2 = 1"]
        assert debug(["-p", str(process.pid)], look[0]) == ["$1 = 0"]
        assert process.communicate("\n")[0] == "2\n"


def test_mistakes(tmp_path):
    wishes = ["", "nope", "Nope", "-x fib", "fib if", "fib if m", f"-file {tmp_path} fib"]
    shown = outputs(program(), *(f"hs trace {wish}" for wish in wishes), "info breakpoints")
    assert shown[0] == shown[4] == "Usage: hs trace [-stop] [-file FILE] FUNCTION... [if EXPR]"
    assert shown[1:4] == [
        '"nope" is not a function of the debug build.',
        '"Nope" is not a module of the debug build.',
        'The options are "-stop" and "-file", not "-x".',
    ]
    assert "not in scope: m" in shown[5]
    assert shown[6] == f"The trace cannot be written to {tmp_path}: Is a directory."
    assert shown[7].startswith("No breakpoints")


@every_ghc
def test_each_nan_stops_once_where_it_is_made(series):
    first, centre, second, end = outputs(
        program(series), "hs catch -nan", "run nan", "print centre", "continue", "continue"
    )[1:]
    assert "Main.spread (values=[0.1,0.1,0.1]) gives NaN" in first
    assert "  from -1.734723475976807e-18 at " in first
    assert (marks(first), centre) == (["sqrt"], "$1 = 0.10000000000000002")
    assert marks(second) == ["ratio"]
    assert "exited normally" in end


def test_a_nan_that_a_library_has_made_is_not_missed():
    shown = outputs(program(), "hs catch -nan", "run library")[1]
    assert "root has a NaN already" in shown


def test_a_trace_that_stops_runs_its_commands(tmp_path):
    script = tmp_path / "commands"
    script.write_text(
        "hs trace -stop tick\ncommands\nprint step\nprint $hs_result\ncontinue\nend\n"
    )
    shown = outputs(program(), f"source {script}", "run loops")[1]
    printed = list(map(int, re.findall(r"(?m)^\$\d+ = (\d+)$", shown)))
    assert printed == [one for step in range(1, 9) for one in (step, sum(range(step)))]


def test_a_traced_loop_still_fits_a_small_stack(tmp_path):
    built, log = with_variables("probed_space", "9.6", "-O0 -dcore-lint"), tmp_path / "log"
    for loop in ("tail", "foldr", "mask"):
        shown = outputs(built, f"hs trace -file {log} Main.*", f"run {loop} 3000 +RTS -K2k")[1]
        assert logged(shown) == run([built.binary, loop, "3000"]).splitlines()
    assert len(log.read_text().splitlines()) > 6000


def test_a_name_that_c_has_too_means_the_haskell_function():
    made, shown = outputs(program(), "hs trace main", "run")
    assert made.endswith("Breakpoint 1 traces Main.main.")
    assert logged(shown)[-1] == "Main.main = ()"

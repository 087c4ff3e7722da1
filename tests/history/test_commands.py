"""`hs history`, `hs back` and `hs forward`. The truth is what real steps and stops showed."""

import re
import subprocess

import pytest

from tests.history.scenes import outputs, program, rows
from tests.support.building import haskell, with_variables
from tests.support.debugging import LOAD, debug, environment, frames, gdb_program, running
from tests.support.matrix import every_ghc
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb
STEPS = 45


def probed(backtrace):
    return [frame for frame in frames(backtrace) if frame.place.startswith("Main.hs")]


@every_ghc
def test_going_back_visits_what_stepping_did(series):
    there = ["step", "bt"] * STEPS
    back = ["hs back", "bt"] * (STEPS - 1)
    shown = outputs(program(series), "tbreak @first", "run loops", *there, *back)[2:]
    stepped = list(map(probed, shown[1 : 2 * STEPS : 2]))
    revisited = list(map(probed, shown[2 * STEPS + 1 :: 2]))
    assert revisited == stepped[-2::-1]
    assert any(frame.name.endswith("[tail calls omitted]") for seen in revisited for frame in seen)


@every_ghc
def test_the_tree_has_results_and_folds_loops(series):
    built = program(series)
    history, calls = outputs(
        built, "break @end", "run loops", "hs history 99", "hs history -calls"
    )[2:]
    assert "The record begins where the thread does." in history
    shown = [row.strip() for row in rows(history)]
    start = shown.index("> print (fib 3)")
    assert [row[4:] for row in rows(history)[start + 1 : start + 17]] == [
        "Main.fib (n=3) = 2",
        "  Main.fib (n=2) = 1",
        "    Main.fib (n=1) = 1",
        "    Main.fib (n=0) = 0",
        "  Main.fib (n=1) = 1",
        "> print (sumTo 0 30)",
        "Main.sumTo (acc=0, n=30) = 465",
        "... 28 more rounds",
        "Main.sumTo (acc=464, n=1) = 465",
        "Main.sumTo (acc=465, n=0) = 465",
        "> print (deep 20)",
        "Main.deep (n=20) = 20",
        "  Main.deep (n=19) = 19",
        "    ... 16 deeper calls",
        "      Main.deep (n=2) = 2",
        "        Main.deep (n=1) = 1",
    ]
    assert "Main.tick (ref=<IORef 36> <present contents>, step=8) = 28" in shown
    assert {"Main.twice (n=21) = 42#", "Main.bump (by=2) = (7,7)"} <= set(shown)
    assert history.splitlines()[-1].startswith("  now  " + built.at("end"))
    assert "> " not in calls.replace("<IORef 36> ", "")


def test_variables_and_expressions_are_those_of_the_moment():
    built = program()
    asked = ["info locals", "print step", "hs eval old + step", "hs eval readIORef ref", "list"]
    moves = ["break @old if step == 3", "hs back -break"]
    shown = outputs(built, "tbreak @end", "run loops", *moves, *asked, "up", "print n", "next")
    arrival, local, step, total, state, listed, _, caller, onwards = shown[3:]
    assert re.match(r"\[\d+ back\] Breakpoint 2, Main.tick ", arrival)
    assert (local, step, total, caller) == ("old = 3", "$1 = 3", "6", "$2 = 3")
    assert state == "36\n  (mutable values have their present contents)"
    assert "@old" in listed
    assert onwards.splitlines()[0] == "36"  # The line that was about to run in the present.


def test_moving_over_calls_and_out_of_them():
    moves = "back -break;back -over;back -over;back -out;forward -over;forward 2;forward -now"
    commands = [f"hs {move}" for move in moves.split(";")]
    shown = outputs(program(), "tbreak @end", "run loops", "break @old", *commands)[3:]
    lines = [marks(output)[0] for output in shown]
    assert lines[:4] == ["old", "write", "read", "call"]
    assert int(lines[4]) == program().line("call") + 1
    assert lines[-1] == "end"
    assert shown[-1].startswith("[now] ")


def test_an_exception_ends_the_calls_that_it_unwinds():
    history, _, backtrace = outputs(
        program(), "break @caught", "run raise", "hs history", "hs back 2", "bt"
    )[2:]
    raised = 'raised ErrorCall: "Map.!: given key is not an element in the map"'
    assert [row.split()[0] for row in rows(history) if row.endswith(raised)][:2] == [
        "Main.price",
        "Main.price.unit",
    ]
    assert frames(backtrace)[0].name == "<the present>"
    assert [frame.name for frame in probed(backtrace)[:2]] == [
        "Main.price.unit [thunk]",
        "Main.price",
    ]


@pytest.mark.parametrize("options", ["", "-c", "-G1", "-G3"])
def test_a_lost_value_is_not_replaced(options):
    history = outputs(program(), "break @collected", f"run collect +RTS {options}", "hs history")[2]
    shown = [row.strip() for row in rows(history)]
    assert {"Main.size (items=<collected>) = 100000", "Main.fib (n=2) = 1"} <= set(shown)


def test_the_setting_gives_the_length():
    look = ["continue", "hs history 3", "hs back 99999"]
    start = ["break @long", "break @after", "run long"]
    shown = outputs(program(), *start, *look, "run long", "set hs history-length 50000", *look)
    reach = int(re.search(r"The record begins (\d+) steps back", shown[4])[1])
    assert shown[5].startswith(f"The record goes back no further.\n[{reach} back] ")
    assert f"n={reach - 1})" in shown[5]
    assert "begins where the thread does" in shown[-2]
    assert shown[-1].startswith("The thread began here.")


def test_a_blocked_thread_attached_and_on_a_core(tmp_path):
    built, core = program(way="-threaded"), tmp_path / "core"
    look = ["hs thread apply all hs history -calls"]
    with running(built, "threads") as process:
        attached = debug(["-p", str(process.pid)], *look, f"gcore {core}")[0]
    number = re.search(r"Haskell thread (\d+), .*\n.* Main.waiter ", attached)[1]
    moves = [f"hs thread {number}", "hs back -break", "print n", "hs forward -now"]
    on_core, _, start, argument, now = debug([str(built.binary), str(core)], *look, *moves)
    for history in (attached, on_core):
        assert re.search(r"Main.fib \(n=2\) = 1\n.*Main.fib \(n=1\) = 1", history)
    assert re.search(r"\[\d+ back\] Main.waiter", start)
    assert argument == "$1 = 2"
    assert now.startswith("[now] Main.waiter")


def test_the_prompt_says_that_it_is_the_past():
    built = program()
    commands = f"break {built.at('end')}\nrun loops\nhs back 2\nhs forward 2\nhs back\nnext\n"
    command = [gdb_program(), "-nx", "-q", "-iex", LOAD, built.binary]
    done = subprocess.run(
        command, input=commands, capture_output=True, text=True, env=environment()
    )
    prompts = re.findall(r"(\[\d+ back\] )?\(gdb\) ", done.stdout)
    assert prompts == ["", "", "", "[2 back] ", "", "[1 back] ", ""]


def test_mistakes():
    commands = ["hs history", "break @first", "run loops", "hs forward", "hs back x", "hs back"]
    shown = outputs(program(), *commands, "return", "hs back -over -out")
    assert shown[0] == "There is no process or core."
    assert outputs(program(), "set hs history-length 0") == [
        "fun-gdb: a history keeps from 16 to 1,000,000 events, not 0"
    ]
    assert shown[3] == "This is the present already; `step` runs on."
    assert shown[4] == 'Expected a count, "-over", "-out" or "-break", not "x".'
    assert shown[6:] == [
        "`return` cannot change the past.",
        "-out and -over cannot be used together.",
    ]


@pytest.mark.parametrize("build", [haskell, with_variables], ids=["ghc", "optimised"])
def test_other_builds_are_told_what_to_rebuild_with(build):
    commands = "history;back;forward;origin x;trace main;catch -nan"
    shown = debug(build("steps", "9.6", "-g -O1"), *(f"hs {one}" for one in commands.split(";")))
    assert set(shown) == {
        "That needs a debug build: build with `fun-ghc`, without -O, -prof or -dynamic."
    }


def test_the_history_of_a_moment_and_of_some_functions():
    commands = ["hs history 999 fib tick", "hs history 5", "break @write", "hs back -break"]
    some, cut, _, _, earlier = outputs(
        program(), "tbreak @end", "run loops", *commands, "hs history"
    )[2:]
    assert {row.split()[0] for row in rows(some)} == {"Main.fib", "Main.tick", ">", "..."}
    total = re.search(r"These are the last 5 of (\d+) rows", cut)[1]
    whole = outputs(program(), "tbreak @end", "run loops", f"hs history {total}")[2]
    assert len(rows(whole)) == int(total)
    assert "These are" not in whole
    *_, call, read, write = earlier.splitlines()
    assert (call.split()[0], read.split()[0], write.split()[0]) == ("2", "1", "here")
    assert "step=8" in call
    assert write.endswith("@write")


def test_a_stripped_debug_build_still_has_its_stack(tmp_path):
    stripped = tmp_path / "main"
    subprocess.run(["strip", "-o", stripped, program().binary], check=True)
    start = ["set breakpoint pending on", "break write if $rdi == 1", "run long"]
    assert "<catch>" in debug(stripped, *start, "bt")[-1]

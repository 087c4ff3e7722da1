"""Pauses, scopes, log points, printing and the choice of exception filters, under DAP."""

import subprocess

import pytest

from tests.support.building import PLUGIN_CACHE, build, haskell, toolchain, with_variables
from tests.support.editors import Editor, dap
from tests.support.sml import sml

pytestmark = pytest.mark.gdb
THREADED = "-O0 -threaded"


@pytest.mark.parametrize(
    ("how", "flags", "activity"),
    [("read", THREADED, "waiting for I/O"), ("mvar", "-O0", "waiting to take")],
)
def test_a_pause_shows_where_the_program_waits(how, flags, activity):
    with dap() as client:
        editor = Editor(client, with_variables("in_editor", "9.6", flags))
        editor.start(how)
        client.await_output("ready")
        editor.pause_until(activity)
        assert editor.place == ("pause", "Main.stay", how)
        assert "cannot be stepped" in client.refusal("next", threadId=editor.thread)


@pytest.mark.parametrize("how", ["worker", "gmp", "collect"])
def test_a_pause_shows_the_busy_thread(how):
    with dap() as client:
        editor = Editor(client, with_variables("in_editor", "9.6", THREADED))
        editor.start(how)
        client.await_output("ready")
        editor.pause_until("")
        for _ in range(5):
            client.ask("continue", threadId=editor.thread)
            editor.press("pause")
            # In some of GMP's assembly, no one can find the callers.
            assert "Main.stay" in editor.top["name"] or "gmp" in editor.top["moduleId"]
            assert "threadDelay" not in editor.threads()[editor.thread]


def test_a_pause_in_the_programs_c_stays_there_with_its_registers():
    with dap() as client:
        editor = Editor(client, haskell("in_editor"))
        editor.start("c")
        client.await_output("ready")
        editor.pause_until("foreign call", function="spin_in_c")
        assert "Registers" in editor.scopes()
        caller = next(frame for frame in editor.frames if frame["name"] == "Main.stay")
        assert "Registers" not in editor.scopes(caller)


def test_attaching_shows_the_programs_frame():
    built = with_variables("in_editor", "9.6", THREADED)
    command = [built.binary, "mvar"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process, dap() as client:
        try:
            assert process.stdout.readline() == b"ready\n"
            client.tell("attach", pid=process.pid)
            client.ask("configurationDone")
            thread = client.await_event("stopped")["threadId"]
            frames = client.ask("stackTrace", threadId=thread)["stackFrames"]
            assert "Main.stay" in frames[0]["name"]
            client.ask("disconnect")
        finally:
            process.kill()


def test_a_variable_is_set_in_its_own_thread():
    with dap() as client:
        editor = Editor(client, with_variables("in_editor", "9.6", THREADED))
        editor.launch(triple={})
        for thread in editor.threads().keys() - {editor.thread}:
            client.ask("stackTrace", threadId=thread)
        client.ask("setExpression", expression="n", value="111", frameId=editor.top["id"])
        editor.press("continue")
        client.await_output("333\n")


def test_printing_and_logging_in_a_plain_build():
    built = haskell("shop")
    with dap() as client:
        editor = Editor(client, built)
        editor.launch(checkout={})
        ((name, items),) = editor.variables().items()
        assert items["variablesReference"]
        assert editor.console(f"output {name}") == items["value"]
        assert editor.console("info args") == f"{name} = {items['value']}\n"
    with dap() as client:
        editor = Editor(client, built)
        editor.launch(checkout={"logMessage": f"logged {{{name}}}"}, **{"checkout-call": {}})
        assert editor.logged() == [f"logged {items['value']}\n"]


def test_a_log_point_logs_each_pass_once_though_the_timer_is_a_signal():
    with dap(XDG_CACHE_HOME=PLUGIN_CACHE) as client:
        editor = Editor(client, with_variables("in_editor", "9.0"))
        editor.set_breakpoints(print={"logMessage": "logged {count item}"})
        editor.start()
        client.await_output("ready")
        assert editor.logged() == [f"logged {count}\n" for count in (2, 4, 6, 8)]


@pytest.mark.parametrize(
    ("example", "mark", "name", "value"),
    [("doubles", "fails-plain", "got", "5"), ("hooked", "fails-hooked", "m", "5")],
)
def test_a_failing_test_stops_in_its_own_frame(example, mark, name, value):
    flags = f"{THREADED} -package-db={toolchain('testing-9.6')}"
    with dap() as client:
        editor = Editor(client, with_variables("failing_hspec", "9.6", flags))
        editor.launch("-m", example, filters=["haskell-failure"])
        reason, _, place = editor.place
        assert (reason, place) == ("exception", mark)
        assert editor.variables()[name]["value"] == value
        assert value in client.ask("exceptionInfo", threadId=editor.thread)["description"]


def test_log_points_and_a_pause_in_sml(tmp_path):
    with dap() as client:
        editor = Editor(client, sml("queens"))
        editor.set_breakpoints(
            deeper={"logMessage": "logged {$hits = $hits + 1}", "hitCondition": "1"},
            descend_entry={"logMessage": "logged never", "condition": "1 == 2"},
        )
        client.ask("evaluate", expression="set $hits = 0", context="repl")
        editor.start("spin", cwd=str(tmp_path))
        client.await_output("logged 2")
        editor.press("pause")
        assert editor.logged() == ["logged 1\n", "logged 2\n"]  # Of three calls.
        assert editor.top["source"]["name"] == "main.sml"
        assert "Registers" not in editor.scopes()
        assert filters_now(client) == set()


def filters_now(client):
    """The languages whose exception filters the editor has, after any corrections."""
    updates = [client.capabilities]
    updates += [body["capabilities"] for body in client.bodies("capabilities")]
    labels = " ".join(entry["label"] for entry in updates[-1]["exceptionBreakpointFilters"])
    return {language for language in ("Haskell", "Ada", "C++") if language in labels}


def test_exception_filters_follow_the_program():
    cxx = build("addr2line_cxx", ["g++", "-g", "main.cpp", "-o", "main"])
    for built, expected in ((cxx, {"Ada", "C++"}), (haskell("shop"), {"Haskell"})):
        with dap(from_gdbinit=True) as client:
            client.ask("threads")  # gdb 14 loads the extension first.
            assert filters_now(client) == {"Haskell", "Ada", "C++"}
            client.tell("launch", program=str(built.binary))
            client.tell("configurationDone")  # gdb 15 may refuse it, having started C++ at once.
            client.await_event("exited")
            assert filters_now(client) == expected
    with dap("haskell", from_gdbinit=True) as client:
        client.ask("threads")
        assert filters_now(client) == {"Haskell"}

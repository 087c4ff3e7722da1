"""One session under the DAP server of each gdb from 14 on.

These tests choose their gdb, so they lack the marker that would repeat them under the newest.
"""

import pytest

from tests.support.building import PLUGIN_CACHE, toolchain, with_variables
from tests.support.editors import Editor, dap


@pytest.mark.parametrize("version", ["14", "15", "16", "17", "newest"])
def test_a_session(version):
    built = with_variables("in_editor", "9.6", "-O0 -threaded")
    with dap(GDB=toolchain(f"gdb-{version}"), XDG_CACHE_HOME=PLUGIN_CACHE) as client:
        offered = [entry["filter"] for entry in client.capabilities["exceptionBreakpointFilters"]]
        assert "haskell" in offered and "throw" not in offered
        assert client.capabilities["supportsStepBack"]

        editor = Editor(client, built)
        editor.launch(
            filters=["haskell"],
            print={"condition": "count item == 4"},
            call={"logMessage": "logged {count item + 1}", "condition": "count item > 4"},
        )
        main = editor.thread
        assert editor.place == ("breakpoint", "Main.look", "print")
        assert "[main]: running" in editor.threads()[main]
        assert "Registers" not in editor.scopes()
        item = editor.variables()["item"]
        assert item["value"] == "Item {count = 4, note = Just 3}"
        assert editor.parts(item)["note"]["value"] == "Just 3"
        assert editor.console("print item") == f"$1 = {item['value']}\n"
        completions = client.ask("completions", text="ite", column=4, frameId=editor.top["id"])
        assert "item" in [target["label"] for target in completions["targets"]]

        editor.press("next")
        assert (editor.thread, *editor.place) == (main, "step", "Main.look", "call")
        editor.press("stepBack")
        assert editor.place == ("step", "[1 back] Main.look", "print")

        editor.press("continue")
        assert (editor.thread, editor.stop["reason"]) == (main, "exception")
        assert editor.logged() == ["logged 7\n", "logged 9\n"]
        exception = client.ask("exceptionInfo", threadId=main)
        assert exception["exceptionId"] == "ArithException"
        assert "Main.tour" in exception["details"]["stackTrace"]

        client.ask("continue", threadId=main)
        client.await_output("ready")
        assert editor.set_breakpoints() == []  # While the program runs.
        editor.pause_until("threadDelay")
        assert (editor.thread, *editor.place) == (main, "pause", "Main.stay", "delay")
        assert editor.variables()["how"]["value"] == '"delay"'
        refusal = client.refusal("exceptionInfo", threadId=main)
        assert refusal == "That thread has not stopped at an exception."

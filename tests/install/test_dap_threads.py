"""Haskell's threads, exceptions and thunks under gdb's DAP server, and a session in Emacs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.building import ROOT, haskell, missing, with_variables
from tests.support.debugging import environment
from tests.support.editors import dap

pytestmark = pytest.mark.gdb


def launch(client, built, *arguments, marks=(), filters=()):
    client.ask("setExceptionBreakpoints", filters=list(filters))
    client.tell("launch", program=str(built.binary), args=list(arguments))
    places = [{"line": built.line(mark)} for mark in marks]
    client.ask("setBreakpoints", source={"path": str(built.folder / "Main.hs")}, breakpoints=places)
    return client.resume("configurationDone")


def variables(client, frame):
    scopes = client.ask("scopes", frameId=frame["id"])["scopes"]
    wanted = (each for each in scopes if each["name"] != "Registers")
    found = (client.ask("variables", variablesReference=s["variablesReference"]) for s in wanted)
    return {each["name"]: each for part in found for each in part["variables"]}


def test_each_thread_has_its_id_label_stack_and_variables():
    built = with_variables("workers", "9.6", "-O0 -threaded")
    with dap() as client:
        stop = launch(client, built, "+RTS", "-N2", marks=["report"])
        listed = {each["id"]: each["name"] for each in client.ask("threads")["threads"]}
        assert "[main]: running" in listed[stop["threadId"]]
        stacks = {}
        for label in ("ann", "bob"):
            (number,) = (key for key, name in listed.items() if f'"{label}"' in name)
            frames = client.ask("stackTrace", threadId=number)["stackFrames"]
            stacks[label] = next(each for each in frames if each["name"] == "Main.work")
        for label, frame in stacks.items():
            assert frame["line"] == built.line("wait")
            assert variables(client, frame)["name"]["value"] == f'"{label}"'
        for _ in range(3):  # One of these is a delay, after which another OS thread may run it.
            assert client.resume("next", threadId=stop["threadId"])["threadId"] == stop["threadId"]
        assert {each["id"] for each in client.ask("threads")["threads"]} == listed.keys()
        assert not any("Switching" in each["output"] for each in client.bodies("output"))


def test_a_thunk_is_a_lazy_variable():
    built = with_variables("workers", "9.6", "-O0 -threaded")
    with dap() as client:
        stop = launch(client, built, marks=["report"])
        frame = client.ask("stackTrace", threadId=stop["threadId"])["stackFrames"][0]
        thunk = variables(client, frame)["squares"]
        assert thunk["presentationHint"] == {"lazy": True}
        (value,) = client.ask("variables", variablesReference=thunk["variablesReference"])[
            "variables"
        ]
        assert value["value"] == "[(1,1),(2,4),(3,9)]"
        items = client.ask("variables", variablesReference=value["variablesReference"])["variables"]
        assert [each["value"] for each in items] == ["(1,1)", "(2,4)", "(3,9)"]


@pytest.mark.parametrize("name", ["haskell", "haskell-uncaught"])
def test_exception_filters(name):
    with dap() as client:
        assert name in [
            each["filter"] for each in client.capabilities["exceptionBreakpointFilters"]
        ]
        stop = launch(client, haskell("forcing", "9.6", "-g"), "raise", filters=[name])
        assert stop["reason"] == "exception"
        assert "Refusal" in stop["text"]


def test_a_session_in_emacs():
    if shutil.which("emacs") is None:
        missing("emacs is not installed")
    built = with_variables("variables")
    command = f"{Path(sys.executable).with_name('fun-gdb')} -nx -i=mi {built.binary}"
    done = subprocess.run(
        ["emacs", "-Q", "--batch", "-l", ROOT / "tests/drivers/emacs.el"],
        env=environment(COMMAND=command, PLACE=built.at("told"), PYTHONPATH=ROOT),
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    first, stack, listed, second = done.stdout.split("\f")
    assert [first, second] == [built.at("told"), built.at("last")]
    assert "Main.invoice" in stack
    assert "Main.main" in stack
    assert "gross" in listed
    assert "12.5" in listed

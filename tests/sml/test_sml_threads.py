"""Threads of CML and MLton.Thread. The truth is the id that each prints, and its marked line."""

import json
import re

import pytest

from tests.support.debugging import debug, fast_frames, inspect, running
from tests.support.editors import Editor, dap
from tests.support.sml import await_read, marked, run, sml

pytestmark = pytest.mark.gdb
# What each thread of tests/programs/sml_cml is blocked in, on what, and in which function.
WAITS = {
    "receiver": ("recv", "channel", "receiver"),
    "second": ("recv", "channel", "receiver"),
    "sender": ("send", "channel", "sender"),
    "chooser": ("select", "recv on channel", "chooser"),
    "patient": ("select", "a timeout or recv on channel", "patient"),
    "reader": ("iGet", "ivar", "reader"),
    "taker": ("mTake", "mvar", "taker"),
    "postman": ("recv", "mailbox", "postman"),
    "sleeper": ("sync", "a timeout", "sleeper"),
    "joiner": ("sync", "joinEvt of thread 1", "joiner"),
}


def ids_in(output):
    return {name: int(number) for name, number in re.findall(r"(\w+) is \[(\d+)\]", output)}


def listed(output):
    return {int(number): rest for number, rest in re.findall(r"^[* ] (\d+)(.*)$", output, re.M)}


def test_each_thread_has_its_own_id_its_wait_and_its_frames():
    built = sml("cml")
    start = ["set breakpoint pending on", "break read", *run(built)]
    commands = ["sml threads", "sml why", "sml thread 3", "sml bt", "sml thread 99"]
    *_, said, threads, why, _, trace, unknown = debug(built, *start, *commands)
    ids, lines = ids_in(said), listed(threads)
    assert lines.pop(ids.pop("main")).startswith(" [main]: running")
    del ids["finished"]
    assert [number for number, line in lines.items() if "[runtime]" not in line] == [*ids.values()]
    for name, (operation, subject, function) in WAITS.items():
        line = lines[ids[name]]
        assert f"blocked in {operation}" in line and subject in line
        assert f".{function} at main.sml:" in line
    sharing = "threads {receiver}, {second}, {chooser} and {patient} wait to receive".format(**ids)
    assert sharing in why and "`requests`" in why and why.startswith("Nothing is certainly wrong")
    assert ids["sender"] == 3 and "waitInEveryWay.sender@sender" in marked(
        built, fast_frames(trace)
    )
    assert "`sml threads` lists them" in unknown


@pytest.mark.once
def test_stacks_says_the_same_of_a_process_and_of_its_core(tmp_path):
    built, core = sml("cml"), tmp_path / "core"
    with running(built) as process:
        ids = ids_in("".join(iter(process.stdout.readline, "waiting\n")))
        await_read(process)
        live = json.loads(inspect("stacks", "--json", "-p", process.pid).stdout)
        debug(["-p", str(process.pid)], f"gcore {core}")
    dumped = json.loads(inspect("stacks", "--json", built.binary, core).stdout)
    for report in (live, dumped):
        threads = {thread["id"]: thread for thread in report["threads"]}
        assert not report["problems"] and not any(one["is_problem"] for one in report["findings"])
        for name, (operation, _, function) in WAITS.items():
            thread = threads[ids[name]]
            assert thread["activity"].startswith(f"blocked in {operation}")
            assert f"waitInEveryWay.{function}" in [frame["name"] for frame in thread["frames"]]
        assert threads[ids["sleeper"]]["state"] == "delay"
        assert threads[ids["reader"]]["wait"]["name"] == "answer"


@pytest.mark.once
def test_a_deadlock_stops_once_and_is_explained_then_and_at_the_exit():
    built = sml("cml")
    start = ["sml catch -uncaught", "break MLton_halt", *run(built, "deadlock")]
    *_, stop, halt, why, end = debug(built, *start, "continue", "sml why", "continue")
    assert "Breakpoint 2" in halt and "deadlock" not in halt and "exited normally" in end
    for text in (stop, why):
        verdict = re.search("Known: deadlock: (.*)\nUsual cure: a send waits", text)[1]
        assert re.findall(r"blocked in send .*?`(\w+)` at (main.sml:\d+)", verdict) == [
            ("jobs", built.at("submit")),
            ("results", built.at("reply")),
        ]


@pytest.mark.once
def test_waiting_for_a_thread_that_has_died_is_a_deadlock():
    built = sml("cml")
    *_, stop, threads = debug(built, "sml catch -uncaught", *run(built, "died"), "sml threads")
    assert f"`results` at {built.at('collect')}" in stop and "an exception may have ended" in stop
    assert ids_in(stop)["worker"] == 1 and " worker" not in threads


@pytest.mark.once
@pytest.mark.parametrize("how", ["served", "shutdown"])
def test_an_idle_server_is_no_deadlock(how):
    built = sml("cml")
    start = ["sml catch -uncaught", "break MLton_halt", *run(built, how)]
    *_, stop, why = debug(built, *start, "sml why")
    assert "Breakpoint 2," in stop and "about to end" not in stop and "Usual cure" not in why
    assert why.startswith("Nothing is certainly wrong") and "thread 1 waits to" in why


@pytest.mark.once
def test_plain_threads_are_listed_until_they_are_left_for_good():
    built = sml("threads")
    start = ["break yield.fn.other", "break MLton_halt", *run(built)]
    *_, both, _, last = debug(built, *start, "sml threads", "continue", "sml threads")
    assert sorted(re.findall(r": (\w+), in (\S+)", both)) == [
        ("running", "yield.fn.other"),
        ("suspended", "yield"),
    ]
    assert len(listed(last)) == 1


@pytest.mark.once
def test_a_program_without_threads_says_so():
    built = sml("raising")
    assert "makes no Standard ML threads" in debug(built, "sml threads")[0]


def test_an_editor_gets_the_threads_and_stops_at_a_deadlock(tmp_path):
    with dap() as client:
        editor = Editor(client, sml("cml"))
        client.ask("setExceptionBreakpoints", filters=["sml-uncaught"])
        editor.start("deadlock", cwd=str(tmp_path))
        assert client.await_event("stopped")["reason"] == "exception"
        blocked = [number for number, name in editor.threads().items() if "in send" in name]
        traces = [client.ask("stackTrace", threadId=number)["stackFrames"] for number in blocked]
        functions = [
            {frame["name"] for frame in frames} & {"submit", "worker"} for frames in traces
        ]
        assert functions == [{"submit"}, {"worker"}]

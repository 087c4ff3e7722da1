"""Starting a program under DAP: builds, the order of requests, terminals, attaching and cores."""

import contextlib
import json
import os
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.building import (
    PLUGIN_CACHE,
    PROGRAMS,
    Built,
    build,
    toolchain,
    with_variables,
)
from tests.support.debugging import PATIENCE, eventually, inspect, running, session
from tests.support.editors import dap
from tests.support.sml import sml

pytestmark = pytest.mark.gdb


@pytest.fixture
def built():
    return with_variables("launched")


@pytest.fixture
def sources(tmp_path):
    return Built(Path(shutil.copytree(PROGRAMS / "launched", tmp_path / "it's a project")))


def cache_with_plugins(folder):
    """A cache that shares only the plugins, as the build of a lone file would stay in it."""
    shared, own = PLUGIN_CACHE / "fun-gdb/compilers", folder / "cache/fun-gdb"
    for needed in (shared, own):
        needed.mkdir(0o700, parents=True, exist_ok=True)
    (own / "compilers").symlink_to(shared)
    return own.parent


def building(folder):
    return dap(GHC=toolchain("ghc-9.6"), XDG_CACHE_HOME=cache_with_plugins(folder))


def set_breakpoint(client, built, mark):
    path = built.folder / built.at(mark).partition(":")[0]
    places = [{"line": built.line(mark)}]
    answer = client.ask("setBreakpoints", source={"path": str(path)}, breakpoints=places)
    return answer["breakpoints"][0]


def top(client, stop):
    frame = client.ask("stackTrace", threadId=stop["threadId"])["stackFrames"][0]
    return frame["name"], frame["line"]


def output(client):
    return "".join(body["output"] for body in client.bodies("output"))


def await_message(client, **fields):
    while not fields.items() <= (message := client._message()).items():
        pass
    return message


def await_exit(client):
    client.await_event("terminated")
    return client.await_event("exited")["exitCode"]


# Launching.

ORDERS = ["launch breakpoints done", "breakpoints launch done", "breakpoints done launch"]


def stops_in_order(client, built, order):
    for request in order.split():
        if request == "launch":
            client.ask("launch", program=str(built.binary))
        elif request == "breakpoints":
            breakpoint = set_breakpoint(client, built, "first")
        else:
            client.ask("configurationDone")
    stop = client.await_event("stopped")
    assert top(client, stop) == ("Main.main", built.line("first"))
    updates = [body["breakpoint"] for body in client.bodies("breakpoint")]
    latest = [breakpoint, *(update for update in updates if update["id"] == breakpoint["id"])][-1]
    assert latest["verified"] and latest["line"] == built.line("first")
    assert breakpoint["verified"] or not order.startswith("launch")
    client.ask("continue", threadId=stop["threadId"])
    client.await_output("([],Nothing)")  # All that gdb printed earlier is ahead of this.
    assert not any(word in output(client) for word in ("No source", "No symbol", "pending"))


@pytest.mark.parametrize("order", ORDERS)
def test_requests_may_come_in_any_order(built, order):
    with dap() as client:
        stops_in_order(client, built, order)


@pytest.mark.parametrize(
    ("gdb", "order"), [("gdb-14", ORDERS[2]), ("gdb-15", ORDERS[0]), ("gdb-16", ORDERS[2])]
)
def test_older_servers_take_an_order_that_they_do_not_suit(built, gdb, order):
    with dap(GDB=toolchain(gdb)) as client:
        stops_in_order(client, built, order)


def test_a_programs_attributes_are_as_in_gdb(built, tmp_path):
    folder = tmp_path / "a\\b 'c' $(d) "
    folder.mkdir()
    shutil.copy(built.binary, folder / 'the "main"')
    with dap(MOOD="inherited") as client:
        client.ask("configurationDone")
        attributes = {"args": ["a b", "$HOME;"], "env": {"MOOD": "calm"}}
        client.ask("launch", program='the "main"', cwd=str(folder), **attributes)
        client.await_output('(["a b","$HOME;"],Just "calm")')
        assert await_exit(client) == 0


def test_standard_ml_waits_for_its_breakpoints(tmp_path):
    built = sml("queens")
    with dap() as client:
        client.ask("launch", program=str(built.binary), cwd=str(tmp_path))
        assert set_breakpoint(client, built, "reporting")["verified"]
        assert top(client, client.resume("configurationDone"))[1] == built.line("reporting")


def test_c_is_left_to_gdb():
    """gdb 15 runs a program at `launch`, and later ones answer only after `configurationDone`."""
    built = build("plain", ["gcc", "-g", "plain.c", "-o", "main"])
    with dap(GDB=toolchain("gdb-15")) as client:
        client.ask("launch", program=str(built.binary))
        assert await_exit(client) == 0
    with dap(GDB=toolchain("gdb-16")) as client:
        client.tell("launch", program=str(built.binary), stopAtBeginningOfMainSubprogram=True)
        client.tell("configurationDone")
        assert await_message(client, type="response")["command"] == "configurationDone"
        assert top(client, client.await_event("stopped"))[0] == "main"


def test_bad_attributes_are_refused_in_a_line(built, tmp_path):
    program, marker = str(built.binary), tmp_path / "marker"
    two_lines = tmp_path / "main\nshell touch marker"
    shutil.copy(program, two_lines)
    refusals = [
        ("launch", {"program": program, "target": "x"}, "Give either `program`"),
        ("launch", {"program": "/missing"}, "/missing, which is not a file"),
        ("launch", {"program": program, "cwd": "/missing"}, "which is not a folder"),
        ("launch", {"program": program, "args": "a b"}, "`args` must be a list"),
        ("launch", {"program": program, "env": {"A": 1}}, "`env` must map"),
        ("launch", {"program": program, "console": "tv"}, "`console` must be"),
        ("launch", {"program": program, "console": "integratedTerminal"}, "cannot open a terminal"),
        ("launch", {"program": str(two_lines), "cwd": str(tmp_path)}, "cannot be given the path"),
        ("launch", {"target": "--version"}, "must be a target or a file"),
        ("launch", {"target": "Missing.hs"}, "there is no file Missing.hs"),
        ("attach", {"pid": "1; kill"}, "must be a process id"),
        ("attach", {"pid": (1 << 31) - 1}, "No such process"),  # Linux has no id so high.
        ("attach", {"coreFile": program}, "needs the `program`"),
        ("attach", {"coreFile": program, "program": program}, "is not a core"),
    ]
    with dap() as client:
        for request, attributes, expected in refusals:
            message = client.refusal(request, **attributes)
            assert expected in message and "\n" not in message and "x1b" not in message
        client.ask("launch", program=program)
        assert "already has a program" in client.refusal("launch", program=program)
    assert not marker.exists()


def test_a_program_that_cannot_start_ends_the_session(built, tmp_path):
    shutil.copyfile(built.binary, tmp_path / "main")  # This leaves out the right to run it.
    with dap() as client:
        client.ask("launch", program=str(tmp_path / "main"))
        client.ask("configurationDone")
        client.await_event("terminated")
        client.await_output("Permission denied")


# Building.


def test_a_file_is_built_and_each_launch_builds_again(sources, tmp_path):
    main = sources.folder / "Main.hs"
    text = main.read_text()
    attributes = {"target": "Main.hs", "cwd": str(sources.folder), "args": ["--json"]}
    with building(tmp_path) as client:
        main.write_text(text.replace("(arguments, mood)", "(arguments, mod')"))
        assert "\n" not in client.refusal("launch", **attributes)
        assert f"Main.hs:{sources.line('first')}:" in output(client)
        assert "not in scope: mod'" in output(client)
        main.write_text(text)
        client.tell("launch", **attributes, env={"MOOD": "calm"})
        set_breakpoint(client, sources, "first")
        stop = client.resume("configurationDone")
        assert top(client, stop) == ("Main.main", sources.line("first"))
        assert client.bodies("breakpoint")[-1]["breakpoint"]["verified"]
        client.ask("continue", threadId=stop["threadId"])
        client.await_output('(["--json"],Just "calm")')
        assert "No source" not in output(client)


def test_a_call_is_built(sources, tmp_path):
    with building(tmp_path) as client:
        client.ask("launch", target=str(sources.folder / "Main.hs"), call='greet "ann"')
        client.ask("configurationDone")
        client.await_output('"hello, ann"')


@pytest.mark.parametrize("request_name", ["cancel", "terminate", "disconnect"])
def test_a_build_can_be_ended(tmp_path, request_name):
    """GHC waits here for a preprocessor, which holds a pipe open for as long as it lives."""
    os.mkfifo(tmp_path / "alive")
    script = tmp_path / "slow"
    script.write_text(f"#!/bin/sh\nexec 3<>{tmp_path}/alive\necho >&3\nexec sleep {PATIENCE}\n")
    script.chmod(0o755)
    (tmp_path / "Main.hs").write_text(f"{{-# OPTIONS_GHC -F -pgmF {script} #-}}\nmain = pure ()\n")
    with building(tmp_path) as client:
        client.tell("launch", target="Main.hs", cwd=str(tmp_path))
        launch = client._count
        with open(tmp_path / "alive", "rb", buffering=0) as alive:
            alive.read(1)
            client.tell(request_name, **{"requestId": launch} if request_name == "cancel" else {})
            assert await_message(client, request_seq=launch)["message"] == "cancelled"
            assert select.select([alive], [], [], 30)[0] and not alive.read(1)
        assert await_message(client, command=request_name)["success"]


# Terminals.


@contextlib.contextmanager
def terminal(client):
    """Answer `runInTerminal` as an editor does: in a terminal that controls another session."""
    request = await_message(client, type="request", command="runInTerminal")
    screen, device = os.openpty()
    command = ["setsid", "--ctty", "--wait", *request["arguments"]["args"]]
    with subprocess.Popen(command, stdin=device, stdout=device, stderr=device) as relay:
        os.close(device)
        try:
            respond(client, request, success=True, body={})
            yield screen, relay
        finally:
            os.close(screen)


def respond(client, request, **outcome):
    heading = {"type": "response", "request_seq": request["seq"], "command": request["command"]}
    body = json.dumps({"seq": 1000, **heading, **outcome}).encode()
    client._send(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


def shown_until(screen, text):
    shown = ""
    while text not in shown:
        assert select.select([screen], [], [], PATIENCE)[0], shown
        shown += os.read(screen, 4096).decode()
    return shown


def test_the_program_gets_a_terminal_that_controls_it(built):
    attributes = {"program": str(built.binary), "args": ["terminal"]}
    with dap() as client:
        client.ask("initialize", adapterID="gdb", supportsRunInTerminalRequest=True)
        client.tell("launch", **attributes, console="externalTerminal")
        request = await_message(client, type="request")
        respond(client, request, success=False, message="no screen")
        assert "no screen" in await_message(client, command="launch")["message"]
        client.ask("configurationDone")
        client.tell("launch", **attributes, console="integratedTerminal")
        with terminal(client) as (screen, relay):
            assert shown_until(screen, "\n") == '(["terminal"],Nothing)\r\n'
            os.write(screen, b"ann\r")
            assert shown_until(screen, "hello, ann\r\n") == "ann\r\nhello, ann\r\n"
            assert await_exit(client) == 0
            client.ask("disconnect")
            assert relay.wait(PATIENCE) == 0


# Attaching.


def answers(process):
    print("bob", file=process.stdin, flush=True)
    return process.stdout.readline() == "hello, bob\n"


def status_of(process):
    return Path(f"/proc/{process.pid}/status").read_text()


def let_run(client, stop, process):
    """gdb answers before it resumes, and a request that comes between the two waits for a stop."""
    client.ask("continue", threadId=stop["threadId"])
    assert eventually(lambda: "State:\tS" in status_of(process), bool)


@pytest.mark.parametrize(
    ("ending", "is_running"), [("disconnect", True), ("terminate", False), ("terminate", True)]
)
def test_an_attached_process_outlives_the_session(built, ending, is_running):
    with running(built, "echo") as process, dap() as client:
        client.ask("attach", pid=str(process.pid))
        assert set_breakpoint(client, built, "answer")["verified"]
        assert not client.bodies("stopped")
        stop = client.resume("configurationDone")
        assert stop["reason"] == "attach"
        if is_running:
            let_run(client, stop, process)
        client.ask(ending, terminateDebuggee=True)
        if ending == "terminate":
            client.await_event("terminated")
            client.ask("disconnect", terminateDebuggee=True)
        assert client.process.wait(PATIENCE) == 0
        assert answers(process)


@pytest.mark.parametrize("gdb", ["gdb-14", "gdb-15"])
def test_an_attached_process_outlives_an_editor_that_does_not_disconnect(built, gdb):
    """gdb 14 by itself ignores the end of its input, and later ones wait for it after SIGTERM."""
    with running(built, "echo") as process, dap(GDB=toolchain(gdb)) as client:
        client.ask("attach", pid=process.pid)
        set_breakpoint(client, built, "answer")
        let_run(client, client.resume("configurationDone"), process)
        if gdb == "gdb-14":
            client.process.stdin.close()
        else:
            client.process.terminate()
        is_free = eventually(lambda: "TracerPid:\t0\n" in status_of(process), bool)
        client.process.kill()
        assert is_free and answers(process)


def test_a_core_shows_its_stack(built, tmp_path):
    core = tmp_path / "the core"
    session(built, f"break {built.at('first')}", "run", f"gcore {tmp_path / 'core'}")
    (tmp_path / "core").rename(core)
    with dap() as client:
        client.ask("attach", program=str(built.binary), coreFile=core.name, cwd=str(tmp_path))
        stop = client.resume("configurationDone")
        assert top(client, stop) == ("Main.main", built.line("first"))
        for request in ("continue", "next"):
            assert client.refusal(request, threadId=stop["threadId"]) == "A core cannot run."
        client.ask("disconnect", terminateDebuggee=True)


# What an extension asks first.


def test_the_check_of_gdb_says_how_to_get_a_newer_one():
    assert inspect("editor", "check", GDB=toolchain("gdb-14")).returncode == 0
    for gdb, cause in ((toolchain("gdb-12"), "(GDB) 12"), ("/missing", "cannot run /missing")):
        done = inspect("editor", "check", GDB=gdb)
        assert done.returncode == 1
        assert cause in done.stderr and "gdb 14 or later" in done.stderr


def test_only_supported_processes_are_listed(built):
    with running(built, "echo") as process:
        listed = {
            entry["pid"]: entry for entry in json.loads(inspect("editor", "processes").stdout)
        }
        assert listed[process.pid]["command"] == [str(built.binary), "echo"]
        assert os.getpid() not in listed

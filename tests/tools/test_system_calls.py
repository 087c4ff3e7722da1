"""A program does not notice fun-inspect in its system calls."""

import contextlib
import ctypes
import json
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from gdb_ext.targets.live import LiveProcess
from tests.support.building import ROOT, build, haskell
from tests.support.debugging import environment, eventually, inspect, inspect_command, running
from tests.support.matrix import every_ghc
from tests.tools.test_profile import mixed, total

TIMED = ["recv", "read", "accept", "epoll_wait", "semtimedop", "sigtimedwait"]
TRANSFERS = ["write", "waitall"]
AN_HOUR = "3600000"
_RECVFROM, _EPOLL_WAIT, _SEMOPS, _TGKILL = "45", "232", ("65", "220"), 234


def program(series="9.6"):
    return haskell("system_calls", series, "-g -O1 -threaded")


@contextlib.contextmanager
def profiling(*arguments, **options):
    command, variables = inspect_command("profile", "-q", *arguments), environment(PYTHONPATH=ROOT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables, **pipes, **options) as profiler:
        try:
            yield profiler
        finally:
            profiler.kill()


def outcomes(output):
    return {line.split()[0]: line.split()[1] for line in output.splitlines() if line != "ready"}


def tasks(process):
    return list(Path(f"/proc/{process.pid}/task").iterdir())


def receiver(process):
    """The OS thread that sleeps in recv, once there is one."""

    def find():
        calls = {task: (task / "syscall").read_text().split()[0] for task in tasks(process)}
        return next((task for task, call in calls.items() if call == _RECVFROM), None)

    return eventually(find, bool)


def switches(task):
    return (task / "status").read_text().partition("\nvoluntary_ctxt_switches:")[2].split()[0]


def until_the_end(process, act):
    """Do something again and again. A timeout that is put off for ever fails the test."""
    for _ in range(6000):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.01)
            return outcomes(process.stdout.read())
        act()
    pytest.fail("the program is still waiting")


@every_ghc
def test_sleepers_are_read_without_being_woken(series):
    built = program(series)
    with running(built, AN_HOUR, "epoll_wait", "recv", "sigtimedwait", "input") as process:
        sleeper = receiver(process)
        report = eventually(
            lambda: json.loads(inspect("stacks", "--json", "-p", process.pid).stdout),
            lambda found: str(found["threads"]).count("'wait_in'") == 4,
        )
        before = switches(sleeper)
        assert inspect("stacks", "-p", process.pid).returncode == 0
        assert inspect("heap", "--census", "-p", process.pid).returncode == 0
        wall = inspect("profile", "--wall", "--top", 50, "-d", 0.3, "-p", process.pid)
        assert switches(sleeper) == before
        process.stdin.close()
        assert process.stdout.readline().startswith("input ok")
    assert total(wall.stdout)["Main.caller"] > 95
    assert total(wall.stdout)[f"{built.at('recv')}  receive"] == pytest.approx(25, abs=5)
    callers = [thread for thread in report["threads"] if not thread["is_runtime"]]
    assert [thread["problems"] for thread in (*callers, *report["os_threads"])] == [[]] * (
        4 + len(report["os_threads"])
    )
    for thread, mark in zip(callers[:2], ("epoll", "recv"), strict=True):
        frames = [(frame["name"], frame["line"]) for frame in thread["frames"]]
        assert built.line(mark) in [line for _, line in frames]
        assert {"times_out", "wait_in", "Main.caller"} <= {name for name, _ in frames}
    assert callers[0]["is_main"]
    assert callers[1]["os_thread"] == int(sleeper.name)


def test_an_unsafe_call_that_sleeps_is_read_too():
    with running(program(), AN_HOUR, "unsafe") as process:
        receiver(process)
        (main,) = (
            thread
            for thread in json.loads(inspect("stacks", "--json", "-p", process.pid).stdout)[
                "threads"
            ]
            if thread["is_main"]
        )
    assert "unsafe foreign call" in main["activity"]
    assert {"receive", "Main.unsafeCaller", "Main.main"} <= {f["name"] for f in main["frames"]}


@pytest.mark.parametrize("options", [["--wall"], []])
def test_a_started_program_gets_its_timeouts_and_whole_transfers(options):
    done = inspect("profile", "-q", *options, "--", program().binary, 1500, *TIMED, *TRANSFERS)
    assert outcomes(done.stdout) == dict.fromkeys([*TIMED, *TRANSFERS], "ok")


@pytest.mark.parametrize("options", [["--wall"], []])
@pytest.mark.parametrize("main", ["recv", "idle", "busy"])
def test_ignored_signals_neither_interrupt_a_call_nor_put_off_its_timeout(options, main):
    with (
        running(program(), "3000", main, *TIMED) as process,
        profiling(*options, "-p", process.pid) as profiler,
    ):
        found = until_the_end(process, lambda: os.kill(process.pid, signal.SIGWINCH))
        assert "samples in" in profiler.communicate()[0]
    spoiled = [call for call in TIMED if found[call] != "ok"]
    # This case stops the main thread a hundred times a second, and so can meet the race that
    # docs/deployed.md describes. Without the repair, it spoils every call.
    is_racing = main == "busy" and options == ["--wall"]
    assert len(spoiled) <= (2 if is_racing else 0), found
    assert all(found[call] == "EINTR" for call in spoiled)


def test_without_clocks_of_processor_time_calls_are_not_interrupted_either():
    refusing = build("without_perf", ["gcc", "main.c", "-o", "main"]).binary
    for options in (["--wall"], []):
        command = inspect_command("profile", "-q", *options, "--", program().binary, 1000, "busy")
        done = subprocess.run(
            [refusing, *command, *TIMED],
            capture_output=True,
            text=True,
            env=environment(PYTHONPATH=ROOT),
        )
        assert outcomes(done.stdout) == dict.fromkeys(TIMED, "ok"), done.stderr


@pytest.mark.parametrize("call", ["recv", "input"])
def test_a_handled_signal_still_interrupts_a_call(call):
    with running(program(), AN_HOUR, call) as process:
        main = Path(f"/proc/{process.pid}/syscall")
        eventually(main.read_text, lambda text: text.split()[0] in (_RECVFROM, _EPOLL_WAIT))
        with LiveProcess(process.pid, print).paused():
            ctypes.CDLL(None).syscall(_TGKILL, process.pid, process.pid, signal.SIGUSR1)
        assert outcomes(process.stdout.readline()) == {call: "EINTR"}


def test_a_sleeper_that_wakes_during_a_pause_is_noticed_and_held():
    with running(program(), AN_HOUR, "idle", "recv", "input") as process:
        sleeper, live = int(receiver(process).name), LiveProcess(process.pid, print)
        with live.paused() as held:
            assert (live.state(sleeper), held.has_changed()) == ("S", False)
            ctypes.CDLL(None).syscall(_TGKILL, process.pid, sleeper, signal.SIGUSR1)
            assert eventually(held.has_changed, bool)
            assert (live.state(sleeper), held.has_changed(), held.problems) == ("t", False, [])


@pytest.mark.parametrize("options", [["--wall"], []])
def test_a_stopped_profiler_lets_the_program_run(options):
    with running(mixed(), "foreign") as process:
        status, live = Path(f"/proc/{process.pid}/status"), LiveProcess(process.pid, print)
        with profiling("-r", 1000, *options, "-p", process.pid) as profiler:
            while "TracerPid:\t0" in status.read_text():
                assert profiler.poll() is None
            profiler.send_signal(signal.SIGSTOP)
            own = LiveProcess(profiler.pid, print)
            assert eventually(
                lambda: (own.state(profiler.pid), live.tracer_of(process.pid)) == ("T", 0), bool
            )


def test_a_killed_profiler_has_not_touched_the_calls_that_have_no_timeout():
    with running(program(), AN_HOUR, "idle", "input", "semop") as process:

        def sleepers():
            calls = {task: (task / "syscall").read_text().split()[0] for task in tasks(process)}
            # The I/O manager asks for many events, and `input` for one.
            return [
                task
                for task, call in calls.items()
                if call in _SEMOPS
                or (call == _EPOLL_WAIT and (task / "syscall").read_text().split()[3] == "0x1")
            ]

        found = eventually(sleepers, lambda asleep: len(asleep) == 2)
        before = list(map(switches, found))
        with profiling("--wall", "-r", 1000, "-p", process.pid) as profiler:
            traced = set()
            while len(traced) < 5:  # Each sample is taken by a new thread.
                assert profiler.poll() is None
                statuses = "".join((task / "status").read_text() for task in tasks(process))
                traced.update(re.findall(r"TracerPid:\t([1-9]\d*)", statuses))
        assert (len(found), list(map(switches, found))) == (2, before)
        process.stdin.close()
        assert outcomes(process.stdout.read()) == {"input": "ok", "semop": "ok"}


@pytest.mark.parametrize("hard_limit", [200, 4096])
def test_more_threads_than_descriptors(hard_limit):
    """The program is a shell first, which prints the limits that it was given."""
    arguments = [program().binary, 1500, "busy", *["sigtimedwait"] * 250]
    script = 'ulimit -Sn; exec "$@"'
    with profiling(
        *("--", "sh", "-c", script, "sh", *arguments),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, hard_limit)),
    ) as profiler:
        output, summary = profiler.communicate()
    assert (profiler.returncode, output.split()[0]) == (0, "200"), summary
    assert output.count("sigtimedwait ok") == 250
    assert any(name.startswith("Main.main") for name in total(summary)), summary

"""However a step or gdb ends, the program behaves as it does under gdb without the extension."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from tests.support.debugging import (
    LOAD,
    PATIENCE,
    debug,
    environment,
    eventually,
    gdb_program,
    running,
)
from tests.support.processes import both_sizes, processes
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb

both_steps = pytest.mark.parametrize("command", ["step", "next"])
TRAP = b"\xcc"
COUNTED = "1\n2\n3\n"


def printed(tmp_path, program, mark, arguments, *commands, settings=(), load=True):
    """What the program prints if the commands are given at a line, and it then carries on."""
    log = tmp_path / "printed"
    start = (*settings, f"tbreak {program.at(mark)}", f"run {arguments} >{log} 2>&1", "delete")
    outputs = debug(program, *start, *commands, "continue", load=load)
    return log.read_text(), "\n".join(outputs[len(start) :])


@both_sizes
def test_the_two_sizes_are_trapped_in_different_ways(size):
    program = processes(size)
    *_, probes = debug(program, f"tbreak {program.at('fork')}", "run fork", "step", "info probes")
    assert ("fun_gdb" in probes) == (size == "large")


@both_sizes
@both_steps
def test_a_forked_child_is_unharmed(tmp_path, size, command):
    program = processes(size)
    ours, shown = printed(tmp_path, program, "fork", "fork", command, command)
    stock, _ = printed(tmp_path, program, "fork", "fork", load=False)
    assert ours == stock == "child ran\nJust (Exited (ExitFailure 7))\n"
    assert "forked" in marks(shown)


@both_sizes
@both_steps
def test_a_spawned_program_is_unharmed(tmp_path, size, command):
    program, other = processes(size), processes("small", "9.6")
    ours, shown = printed(tmp_path, program, "spawn", f"spawn {other.binary}", command, command)
    assert ours == COUNTED + "ExitSuccess\n"
    assert "spawned" in marks(shown)


@both_sizes
@both_steps
@pytest.mark.parametrize("mode", ["same", "new"])
def test_the_program_after_an_exec_has_no_traps(tmp_path, size, command, mode):
    program, other = processes(size), processes("large", "9.6")
    arguments, settings = f"exec {other.binary}", [f"set follow-exec-mode {mode}"]
    steps = (f"{command} 3", "maintenance info breakpoints")
    ours, shown = printed(tmp_path, program, "exec", arguments, *steps, settings=settings)
    assert ours == COUNTED
    assert "exited normally" in shown
    assert not re.search(r"(?m)^-\d+ +breakpoint", shown)
    assert "rror" not in shown and "Cannot insert" not in shown


@both_sizes
def test_following_a_spawned_program(tmp_path, size):
    program, settings = processes(size), ["set follow-fork-mode child"]
    arguments = f"spawn {processes('large', '9.6').binary}"
    _, shown = printed(tmp_path, program, "spawn", arguments, "step 3", settings=settings)
    assert "exited normally" in shown
    whole = COUNTED + "ExitSuccess\n"
    assert eventually((tmp_path / "printed").read_text, whole.__eq__) == whole


def code_of(pid):
    """The program's own instructions, as they are in memory."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    start, end = (int(bound, 16) for bound in re.search(r"(\w+)-(\w+) r-x.*main\n", maps).groups())
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return os.pread(memory.fileno(), end - start, start)


@contextlib.contextmanager
def waiting_in_a_step(program, process, connect, load):
    """A gdb whose last command waits for the program's input, with its breakpoints in place."""
    # gdb alone cannot step here, so it waits in `continue`, with a breakpoint of the same kind.
    last = ["step 50"] if load else ["break shutdownHaskellAndExit", "continue"]
    commands = [connect, f"tbreak {program.at('wait')}", "echo attached\\n", "continue", *last]
    words = [gdb_program(), "-nx", "-q", "-batch", *(["-iex", LOAD] if load else [])]
    words += [word for command in commands for word in ("-ex", command)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    words = ["env", "--default-signal", *words]  # The tests may be run under nohup.
    with subprocess.Popen([*words, program.binary], env=environment(), **pipes) as gdb:
        watchdog = threading.Timer(PATIENCE, gdb.kill)
        watchdog.start()
        try:
            assert any(line == b"attached\n" for line in gdb.stdout)
            process.stdin.write("go\n")
            process.stdin.flush()
            assert any(re.search(rb"Temporary breakpoint 1[.,]", line) for line in gdb.stdout)
            yield gdb
        finally:
            watchdog.cancel()
            gdb.kill()


def settle_with_traps(pid, clean):
    """Wait until the program has slept for a while with traps in its code."""

    def is_settled():
        before = code_of(pid)
        time.sleep(0.4)
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        return state == "S" and before == code_of(pid) != clean

    assert eventually(is_settled, bool)


def kill_if_stuck(gdb):
    """After a hangup, gdb 18 waits for ever for its gdbserver, with or without the extension."""
    try:
        gdb.wait(timeout=10)
    except subprocess.TimeoutExpired:
        gdb.kill()


@both_sizes
@pytest.mark.parametrize(
    ("ending", "connect"),
    [
        (signal.SIGHUP, "attach"),
        (signal.SIGTERM, "attach"),
        (signal.SIGHUP, "target remote | gdbserver --once --attach -"),
    ],
    ids=["hangup", "terminate", "hangup with gdbserver"],
)
def test_ending_gdb_in_a_step(size, ending, connect):
    program, outcomes = processes(size), []
    for load in (False, True):
        with running(program, "wait") as process:
            clean = code_of(process.pid)
            with waiting_in_a_step(program, process, f"{connect} {process.pid}", load) as gdb:
                settle_with_traps(process.pid, clean)
                gdb.send_signal(ending)
                if connect != "attach":
                    kill_if_stuck(gdb)
                assert not re.search(b"Traceback|internal.error", gdb.communicate()[0])
            is_clean = code_of(process.pid) == clean
            outcomes.append((is_clean, process.communicate("")[0], process.returncode))
    stock, ours = outcomes
    # gdb cannot detach from a program that runs under gdbserver in all-stop mode.
    assert ours == (True, COUNTED, 0) or (connect != "attach" and ours == stock)


@pytest.mark.parametrize("attempt", range(4))
def test_terminating_gdb_while_a_step_writes_its_traps(attempt):
    """The signal does harm only just after a write, so each attempt may or may not meet that."""
    program = processes("large")
    with running(program, "wait") as process:
        clean = code_of(process.pid)
        with waiting_in_a_step(program, process, f"attach {process.pid}", True) as gdb:
            while gdb.poll() is None and code_of(process.pid).count(TRAP) < clean.count(TRAP) + 20:
                pass
            gdb.terminate()
            assert not re.search(b"Traceback|internal.error", gdb.communicate()[0])
        assert code_of(process.pid) == clean
        assert (process.communicate("")[0], process.returncode) == (COUNTED, 0)


@both_sizes
def test_an_interrupt_and_then_detaching(size):
    program = processes(size)
    with running(program, "wait") as process:
        clean = code_of(process.pid)
        with waiting_in_a_step(program, process, f"attach {process.pid}", True) as gdb:
            settle_with_traps(process.pid, clean)
            gdb.send_signal(signal.SIGINT)
            assert b"detached" in gdb.communicate(timeout=60)[0]
        assert code_of(process.pid) == clean
        assert process.communicate("")[0] == COUNTED


@both_sizes
def test_a_step_writes_nothing_through_gdbserver(size):
    """So gdbserver knows of every trap, and treats it as it does any when a connection drops."""
    program = processes(size)
    connect = f"target remote | gdbserver --once - {program.binary} fork"
    start = ("set sysroot /", connect, f"tbreak {program.at('fork')}", "continue")
    *_, packets = debug(program, *start, "with debug remote 1 -- step")
    sent = set(re.findall(r"Sending packet: \$(.)", packets))
    assert "Z" in sent
    assert sent.isdisjoint("XM")

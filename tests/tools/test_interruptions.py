"""fun-inspect says one line when it cannot go on, and lets a process go early."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.building import ROOT, build, haskell
from tests.support.debugging import environment, eventually, inspect, inspect_command, running

OUTPUTS = [["demangle", "Main_main_info"], ["--help"], ["gdbinit"]]


def run_into(output, command):
    variables = environment(PYTHONPATH=ROOT, PYTHONUNBUFFERED="")
    done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, env=variables)
    return done.returncode, done.stderr


@pytest.mark.parametrize("arguments", OUTPUTS)
def test_a_full_disk(arguments):
    with open("/dev/full", "w") as full:
        outcome = run_into(full, inspect_command(*arguments))
    assert outcome == (1, "fun-inspect: cannot write the output: No space left on device\n")


@pytest.mark.parametrize("arguments", OUTPUTS)
def test_a_closed_pipe(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        outcome = run_into(pipe, inspect_command(*arguments))
    assert outcome == (128 + signal.SIGPIPE, "fun-inspect: cannot write the output: Broken pipe\n")


@pytest.mark.parametrize("module", ["argparse", "gdb_ext.errors", "gdb_ext.targets.live"])
def test_an_interrupt_during_an_import(module):
    hook = f"event == 'import' and details[0] == {module!r} and os.kill(os.getpid(), 2)"
    *_, program = inspect_command()
    # A shell has its background jobs ignore the signal, and the tests may be one.
    setup = "import os, signal, sys; signal.signal(2, signal.default_int_handler)"
    program = f"{setup}; sys.addaudithook(lambda event, details: {hook}); {program}"
    outcome = run_into(subprocess.DEVNULL, [sys.executable, "-c", program, "stacks", "-p", "0"])
    assert outcome == (128 + signal.SIGINT, "fun-inspect: interrupted\n")


def test_stacks_that_are_read_after_the_release_show_one_moment():
    """Each thread's stack spells a number in binary, and keeps changing once it is woken."""
    with running(haskell("distinct_stacks", flags="-g -O1"), "3000", "restless") as process:
        report = json.loads(inspect("stacks", "--json", "-p", process.pid).stdout)
        assert process.poll() is None
    spelt = set()
    for thread in report["threads"]:
        assert not thread["problems"]
        frames = [each for each in thread["frames"] if each["name"] in ("Main.zero", "Main.one")]
        spelt.add(tuple((each["name"], each["times"], each["level"]) for each in frames))
    assert not report["problems"]
    assert len(spelt - {()}) >= 3000 - 1  # One may be between its stacks.


@pytest.mark.parametrize("arguments", [[], ["handles-all"]])
def test_a_killed_profiler_leaves_the_program_running_with_every_signal_and_no_more(arguments):
    binary = build("counts_signals", ["gcc", "main.c", "-o", "main"]).binary
    moments, variables = random.Random(1), environment(PYTHONPATH=ROOT)
    with subprocess.Popen([binary, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            status = Path(f"/proc/{process.pid}/status")
            command = inspect_command("profile", "-q", "-r", 1000, "-p", process.pid)
            for _ in range(8):
                with subprocess.Popen(command, env=variables) as profiler:
                    eventually(status.read_text, lambda text: "TracerPid:\t0" not in text)
                    time.sleep(moments.uniform(0, 0.2))
                    profiler.kill()
                assert "TracerPid:\t0" in status.read_text()
            process.terminate()
            sent, received = process.communicate(timeout=60)[0].split()
        finally:
            process.kill()
    assert sent == received != "0"

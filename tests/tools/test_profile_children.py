"""A profile follows child processes, and does them no harm."""

import os
import re
import signal
import subprocess
import time

import pytest

from gdb_ext.targets.family import processor_seconds
from tests.support.building import ROOT
from tests.support.debugging import environment, eventually, inspect, inspect_command
from tests.support.sml import sml
from tests.tools.test_profile import own, sampled
from tests.tools.test_profile_collector import memory
from tests.tools.test_system_calls import TIMED, TRANSFERS, outcomes, program


def seconds(summary):
    rows = re.findall(r"(?m)^ *[\d.]+% +([\d.]+)  (.+?)(?:, in \d+ processes)?$", summary)
    return {name: float(figure) for figure, name in rows}


def status_of(pid, field):
    with open(f"/proc/{pid}/status") as file:
        return re.search(rf"{field}:\s*(\S+)", file.read())[1]


def test_the_time_is_split_by_program_as_the_shell_counts_it(tmp_path):
    script = """
        "$0" healthy 500000; times
        (cd "$2" && "$1" 1000); times
        head -c 60000000 /dev/zero | sha256sum; times; exit 3"""
    haskell, ml, folded = memory().binary, sml("profile").binary, tmp_path / "folded"
    command = "bash", "-c", script, haskell, ml, ml.parent
    done = inspect("profile", "-r", 400, "--folded", folded, "--", *command)
    assert done.returncode == 3
    rows = re.findall(r"(?m)^0m([\d.]+)s 0m([\d.]+)s$", done.stdout)[1::2]
    first, second, third = (float(user) + float(system) for user, system in rows)
    found = seconds(done.stderr)
    unseen = found.get("<processes too brief to be seen>", 0)
    others = found.get("sha256sum", 0) + found.get("head", 0)
    # On a busy machine, the end of any of them may fall between two looks.
    for seen, truth in (
        (found[str(haskell)], first),
        (found[str(ml)], second - first),
        (others, third - second),
    ):
        assert 0.75 * truth - 0.05 - unseen < seen < 1.25 * truth + 0.05, done.stderr
    assert sum(
        found.get(name, 0) for name in (str(haskell), str(ml))
    ) + others + unseen == pytest.approx(third, rel=0.2, abs=0.1)
    assert "%  Haskell" in done.stderr and "%  Standard ML" in done.stderr
    assert "<sha256sum>;<not sampled> " in folded.read_text()


def test_short_lived_children_are_sampled():
    script = 'for n in 1 2 3 4 5 6 7 8 9 10; do "$0" healthy 40000 || exit; done'
    done = inspect("profile", "-r", 400, "--", "sh", "-c", script, memory().binary)
    assert (done.returncode, done.stdout) == (0, "ready\n" * 10)
    assert any(name.startswith("Main.") for name in own(done.stderr))


@pytest.mark.parametrize("options", [[], ["--wall"]], ids=["cpu", "wall"])
def test_forks_that_never_exec_are_sampled_and_keep_their_statuses(options):
    done = inspect("profile", *options, "--", memory().binary, "forking", 400000)
    assert done.stdout == "Just (Exited (ExitFailure 7))\n" * 2
    assert "main, in 3 processes" in done.stderr and "Main.grow" in done.stderr


def test_a_child_gets_its_timeouts_and_whole_transfers():
    command = "sh", "-c", '"$@"; true', "sh", program().binary, 1500, *TIMED, *TRANSFERS
    done = inspect("profile", "-q", "--", *command)
    assert outcomes(done.stdout) == dict.fromkeys([*TIMED, *TRANSFERS], "ok")


def test_other_programs_are_never_traced_and_children_can_be_left_out():
    script = 'sh -c "head -c 9000000 /dev/zero | cksum; grep TracerPid /proc/\\$\\$/status"; true'
    assert inspect("profile", "--", "sh", "-c", script).stdout.endswith("TracerPid:\t0\n")
    command = "sh", "-c", '"$0" healthy 100000; true', memory().binary
    assert "Main." not in inspect("profile", "--no-children", "--", *command).stderr


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_child_gets_its_signals_also_when_the_profiler_is_killed(is_killed):
    script = '"$0" healthy 100000000 >&2 & echo $!; wait $!; echo $?'
    command = inspect_command("profile", "--", "sh", "-c", script, memory().binary)
    options = {"stdout": subprocess.PIPE, "text": True, "env": environment(PYTHONPATH=ROOT)}
    with subprocess.Popen(command, **options) as profiler:
        child = int(profiler.stdout.readline())
        try:
            # Without perf_event_open, the child is traced for only a moment at each sample.
            deadline = time.monotonic() + 60
            while status_of(child, "TracerPid") == "0":
                assert time.monotonic() < deadline
            if is_killed:
                profiler.kill()
                assert eventually(lambda: status_of(child, "TracerPid") == "0", bool)
            os.kill(child, signal.SIGSTOP)
            assert eventually(lambda: status_of(child, "State") in "Tt", bool)
            os.kill(child, signal.SIGCONT)
            assert eventually(lambda: status_of(child, "State") == "R", bool)
        finally:
            os.kill(child, signal.SIGUSR1)
        assert int(profiler.stdout.readline()) == 128 + signal.SIGUSR1


def test_the_children_of_a_running_process_count_only_from_then_on():
    script = '"$0" healthy 100000000 & echo $!; wait'
    command = ["sh", "-c", script, memory().binary]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as shell:
        child = next(int(line) for line in shell.stdout if line != "ready\n")
        try:
            before = eventually(lambda: processor_seconds(child), lambda used: used > 0.6)
            summary = sampled(shell)
            meanwhile = processor_seconds(child) - before
        finally:
            os.kill(child, signal.SIGKILL)
    assert 0 < seconds(summary)["main"] < meanwhile + 0.15

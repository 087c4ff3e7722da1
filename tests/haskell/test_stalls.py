"""A thread is said to hold the others up only if it goes on doing so."""

import json
import os
import signal

import pytest

from gdb_ext.cli.stacks import StackReport, Wishes
from gdb_ext.haskell.language import LANGUAGE
from gdb_ext.haskell.rts.layout import REGISTER_HEAP_LIMIT
from gdb_ext.model.threads import Surroundings, ThreadState
from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.sandbox.stalls import lasts_in_process
from tests.support.building import haskell
from tests.support.debugging import debug, eventually, inspect, running
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb

ASK_TO_PAUSE = f"set var *(long *) ($r13 + {REGISTER_HEAP_LIMIT}) = 0"  # As the ticker does.


def program(series="9.6"):
    return haskell("stalls", series, "-g -O1 -threaded")


def findings(*target):
    return json.loads(inspect("stacks", "--json", *target).stdout)["findings"]


def why_in_gdb_and_in_a_core(built, folder, *commands):
    core = folder / "core"
    *_, why, _ = debug(built, *commands, ASK_TO_PAUSE, "hs why", f"gcore {core}")
    return why, [finding["text"] for finding in findings(built.binary, core)]


@every_ghc
def test_a_thread_at_a_catchpoint_is_not_accused(series, tmp_path):
    why, found = why_in_gdb_and_in_a_core(program(series), tmp_path, "hs catch", "run throw")
    assert why.startswith("Nothing found") and found == []


@pytest.mark.parametrize(("limit", "is_stuck"), [("1000", False), ("1e30", True)])
def test_a_loop_is_judged_by_its_floating_point_registers(limit, is_stuck, tmp_path):
    start = f"break {program().at('climb')}", f"run climb {limit}", "delete"
    why, found = why_in_gdb_and_in_a_core(program(), tmp_path, *start)
    for text in (why, "".join(found)):
        assert ("is in a loop that does not allocate" in text) == is_stuck, text
    assert is_stuck or (why.startswith("Nothing found") and found == [])


def test_an_unsafe_call_that_sleeps_is_found_in_gdb_and_in_a_core(tmp_path):
    with running(program(), "sleep") as process:
        assert eventually(lambda: findings("-p", process.pid), bool)
        why, _ = debug(["-p", str(process.pid)], "hs why", f"gcore {tmp_path / 'core'}")
    assert "is in an unsafe foreign call" in why and "as `safe`" in why
    assert "as `safe`" in findings(program().binary, tmp_path / "core")[1]["text"]


def test_threads_that_wait_for_a_processor_are_not_accused():
    with running(program(), "busy", "+RTS", "-N4", "-qg") as process:
        live = LiveProcess(process.pid, print)
        for thread in live.threads():
            os.sched_setaffinity(thread, [min(os.sched_getaffinity(0))])
        access = LANGUAGE.runtime(live.program(), print).threads

        def stalls():
            report = StackReport(live.program(), Wishes())
            with live.paused() as held, open(f"/proc/{process.pid}/mem", "wb", 0) as memory:
                # Few looks would fall between the runtime's request to pause and the answer.
                for thread in access.read(live.memory(), held.registers, Surroundings()).all:
                    if thread.running and thread.state is ThreadState.RUNNING:
                        memory.seek(thread.running.registers["r13"] + REGISTER_HEAP_LIMIT)
                        memory.write(bytes(8))
                report.read(live.memory(), held.registers, Surroundings())
            return [cause.stall for cause in report.causes if cause.stall]

        found = eventually(stalls, bool)  # During a collection, no thread runs.
        assert {lasts_in_process(live, stall) for stall in found} == {False}
        assert [findings("-p", process.pid) for _ in range(3)] == [[]] * 3


@pytest.mark.parametrize("capabilities", [1, 2])
def test_in_non_stop_mode_threads_are_read_only_if_none_can_move(capabilities):
    start = "set non-stop on", f"break {program().at('climb')}"
    *_, threads, why = debug(
        program(),
        *(*start, f"run climb 1000 +RTS -N{capabilities} -qg"),
        *(ASK_TO_PAUSE, "hs threads", "hs why"),
    )
    if capabilities == 1:
        assert "[main]: running" in threads and why.startswith("Nothing found")
    else:
        assert threads == why == "Every thread must be stopped; use `interrupt -a`."


def test_a_stopped_process_is_said_to_be_stopped():
    with running(program(), "busy") as process:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        first, *others = inspect("stacks", "-p", process.pid).stdout.split("\n\n")[0].split("\n")
        assert eventually(lambda: LiveProcess(process.pid, print).state(process.pid) == "T", bool)
    assert first.startswith("Known: the process is stopped by a signal") and not others

"""A program that is linked statically and stripped, so that its C has neither names nor a file."""

import json
import os
import shlex
from pathlib import Path

import pytest

from tests.support.building import ROOT, build, run, toolchain
from tests.support.debugging import environment, eventually, inspect, inspect_command, running
from tests.tools.test_profile import attached, needs_clocks, shares


def program():
    ghc = shlex.quote(str(toolchain("ghc-9.0")))
    steps = [
        "gcc -O1 -fno-asynchronous-unwind-tables -c library.c",
        f"{ghc} -v0 -O -threaded -optl-static -optl-pthread -pgml ./link Main.hs -o main",
        "strip main",
    ]
    return build("static", ["sh", "-ec", "\n".join(steps)])


def foreign_share(summary):
    return sum(share for row, share in shares(summary).items() if row.startswith("foreign code"))


@pytest.mark.parametrize("work", ["libc", "rowless", "thread"])
def test_its_foreign_code_is_neither_haskell_nor_the_runtime(work):
    summary = attached(work, built=program())
    assert foreign_share(summary) > 80, summary


@needs_clocks
def test_threads_that_live_for_less_than_an_interval_are_sampled(tmp_path):
    """600 threads run for 1 ms each, by their own clocks.

    The profiler shares their core and may not preempt them, so it is late, as on a busy machine.
    """
    late = "taskset", "-c", str(max(os.sched_getaffinity(0))), "chrt", "--batch", "0"
    folded = tmp_path / "folded"
    command = inspect_command(
        "profile", "-r", 300, "--folded", folded, "--", program().binary, "brief"
    )
    run([*late, *command], env=environment(PYTHONPATH=ROOT))
    rows = [line.rpartition(" ") for line in folded.read_text().splitlines()]
    in_c = sum(int(count) for stack, _, count in rows if stack.startswith(("<C code", "clock_")))
    # Each has a chance of 0.3, so 180 samples are due, give or take 13. A few are the kernel's.
    assert 80 < in_c < 260, rows


def test_its_threads_and_stable_pointers_are_found():
    with running(program(), "input") as process:
        call = Path(f"/proc/{process.pid}/syscall")
        eventually(call.read_text, lambda text: text.startswith("0 0x0 "))
        stacks, heap = (inspect(tool, "--json", "-p", process.pid) for tool in ("stacks", "heap"))
    assert (stacks.returncode, stacks.stderr, heap.returncode) == (0, "", 0), heap.stderr
    (main,) = (thread for thread in json.loads(stacks.stdout)["threads"] if thread["is_main"])
    assert (main["state"], main["os_thread"]) == ("foreign call", process.pid)
    assert main["frames"][0]["name"] == "<C code in main>"
    census = {row["name"]: row["objects"] for row in json.loads(heap.stdout)["census"]}
    assert 3001 <= census["GHC.Types.I#"] < 3100

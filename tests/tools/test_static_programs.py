"""A program that is linked statically and stripped, so that its C has neither names nor a file."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.building import build, toolchain
from tests.support.debugging import eventually, inspect, running
from tests.tools.test_profile import attached, needs_clocks, samples_in, shares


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
def test_threads_that_live_for_less_than_an_interval_are_sampled():
    """The threads run for 3 ms each by their own clocks, and for 1.2 s in all."""
    summary = inspect("profile", "-r", 200, "--", program().binary, "brief").stderr
    # Each thread has a chance of 0.6, so the standard deviation is 10 samples.
    in_c = foreign_share(summary) / 100 * samples_in(summary)
    assert in_c == pytest.approx(240, abs=60), summary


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

"""The profiler's shares, against those that the program measures with its own processor clocks."""

import contextlib
import os
import re
import subprocess

import pytest

from tests.support.building import ROOT, build, haskell
from tests.support.debugging import environment, inspect, inspect_command
from tests.tools.test_profile import deviation, needs_clocks, own, shares, total

pytestmark = pytest.mark.alone

POINTS = 3  # A share may be off by this much, and by chance.
SECONDS = 8  # At 1,000 Hz, the standard deviation of a share is then under a point.


def known():
    return haskell("profile_known", "9.6", "-g -O1 -threaded").binary


def truth_of(done):
    assert done.returncode == 0, done.stderr
    return {name: float(share) for name, share in map(str.split, done.stdout.splitlines())}


def profiled(load, burst, *runtime, options=("-r", 1000), seconds=SECONDS):
    """The summary, and the program's own account."""
    done = inspect("profile", "-q", *options, "--", known(), load, burst, seconds, *runtime)
    return done.stderr, truth_of(done)


def near(share, summary, points=POINTS):
    """The error that is not chance is a point or so, which leaves five deviations or more."""
    return pytest.approx(share, abs=points + 3 * deviation(summary, share))


def assert_haskell_is_right(summary, truth, points=POINTS):
    assert truth["Main.parse"] > 20
    for name in ("Main.parse", "Main.render"):
        assert own(summary)[name] == near(truth[name], summary, points), summary


@needs_clocks
def test_steady_work_and_c_that_is_named_like_the_runtime():
    summary, truth = profiled("steady", 20)
    assert_haskell_is_right(summary, truth)
    in_c = near(truth["schedule_jobs"], summary)
    assert (own(summary)["schedule_jobs [foreign]"], shares(summary)["foreign code"]) == (
        in_c,
        in_c,
    )
    assert summary.splitlines()[0].endswith(f"steady 20 {SECONDS}")  # Under -q, that comes first.


@needs_clocks
@pytest.mark.parametrize("milliseconds", [0.3, 5])
def test_bursts(milliseconds):
    assert_haskell_is_right(*profiled("bursts", milliseconds))


@needs_clocks
def test_the_shortest_bursts():
    """Some virtual machines' timers move 4 points to the end of such a burst, for perf too."""
    assert_haskell_is_right(*profiled("bursts", 0.1), points=POINTS + 4)


@needs_clocks
def test_kernel_time_is_apart():
    summary, truth = profiled("calls", 1)
    assert_haskell_is_right(summary, truth)
    assert shares(summary)["kernel"] > truth["read_zeros"] / 2
    in_calls = shares(summary)["kernel"] + shares(summary)["foreign code"]
    assert in_calls == near(truth["read_zeros"], summary)


@needs_clocks
def test_threads_and_their_labels():
    summary, truth = profiled("threads", 2, "+RTS", "-N2")
    assert_haskell_is_right(summary, truth)
    for label, name in (("parser", "Main.parse"), ("renderer", "Main.render")):
        (share,) = re.findall(rf"([\d.]+)%  thread \"{label}\": {name}$", summary, re.M)
        assert own(summary)[name] <= float(share) < truth[name] + 10


@needs_clocks
def test_a_loaded_machine():
    with contextlib.ExitStack() as cleanup:
        for _ in os.sched_getaffinity(0):
            rival = cleanup.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            cleanup.callback(rival.kill)
        assert_haskell_is_right(*profiled("bursts", 1))


def test_without_the_clocks_steady_work_is_found_and_the_cost_is_said():
    refusing = build("without_perf", ["gcc", "main.c", "-o", "main"]).binary
    command = inspect_command("profile", "-q", "-r", 300, "--", known(), "steady", 20, 2)
    done = subprocess.run(
        [refusing, *command], capture_output=True, text=True, env=environment(PYTHONPATH=ROOT)
    )
    assert own(done.stderr)["Main.parse"] == near(truth_of(done)["Main.parse"], done.stderr, 10)
    assert "perf_event_open was refused (Operation not permitted)" in done.stderr


def test_wall_shows_the_thread_that_waits(tmp_path):
    options = ("--wall", "--by-label", "--folded", tmp_path / "folded")
    summary, _ = profiled("request", 1, options=options, seconds=1.5)
    # Three threads live throughout: main, the request and the backend.
    assert total(summary)["Main.awaitReply"] == pytest.approx(33, abs=8)
    stacks = (tmp_path / "folded").read_text().splitlines()
    roots = {stack.split(";")[0] for stack in stacks if "Main.awaitReply" in stack}
    assert len(roots) == 1
    assert "request" in roots.pop()
    assert total(profiled("request", 1, options=(), seconds=0.5)[0])["Main.awaitReply"] < 5

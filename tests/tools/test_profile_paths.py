"""Stacks that change every few microseconds. A copy that was torn would mix their paths."""

import re
import subprocess
from collections import Counter

import pytest

from tests.support.building import ROOT, build, haskell
from tests.support.debugging import assert_no_traceback, environment, inspect_command
from tests.support.sml import sml
from tests.tools.test_profile import about

both_ways = pytest.mark.parametrize("is_refused", [False, True], ids=["clocks", "no clocks"])


def paths_of(command, functions, is_refused, folded):
    """The summary, and the samples on each path, of which only some functions are kept."""
    words = inspect_command("profile", "-q", "-r", 500, "--folded", folded, "--", *command)
    if is_refused:
        words.insert(0, build("without_perf", ["gcc", "main.c", "-o", "main"]).binary)
    done = subprocess.run(words, capture_output=True, text=True, env=environment(PYTHONPATH=ROOT))
    assert_no_traceback(done.stderr)
    assert done.returncode == 0, done.stderr
    counts = Counter()
    for line in folded.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        names = (name.removeprefix("Main.") for name in stack.split(";"))
        counts[" ".join(name for name in names if re.fullmatch(functions, name))] += int(count)
    return done.stderr, counts


def assert_right(summary, counts, shares, others=()):
    """Each path must begin a true one, and those that end in the loop must have their shares."""
    possible = [f"{path} " for path in (*shares, *others)]
    wrong = [path for path in counts if not any(true.startswith(f"{path} ") for true in possible)]
    # A sample may lack all of its callers, if its thread was new and the profiler came late.
    assert not [path for path in wrong if " " in path], counts
    in_loop = sum(counts[path] for path in shares)
    assert counts["spin"] < in_loop / 10, counts
    for path, share in shares.items():
        assert 100 * counts[path] / in_loop == about(share, summary, in_loop / counts.total()), (
            counts
        )


@both_ways
def test_haskell_on_two_capabilities(is_refused, tmp_path):
    command = haskell("profile_paths", flags="-g -O1 -threaded").binary, 2000, "+RTS", "-N2"
    functions = r"[a-d]\d|spin|descend|delayed|foreignCaller|in_c"
    summary, counts = paths_of(command, functions, is_refused, tmp_path / "folded")
    # A thunk that is running when its thread pauses loses its name, which happens to very few.
    named = counts.pop("delayed d1 d2 descend spin")
    nameless = counts["d1 d2 descend spin"]
    assert nameless <= 3 + named / 20, counts
    counts["d1 d2 descend spin"] += named
    shares = {"a1 a2 spin": 40, "b1 b2 b3 spin": 30, "d1 d2 descend spin": 20, "c1 spin": 10}
    assert_right(summary, counts, shares, ["delayed d1 d2 descend", "foreignCaller in_c"])
    assert counts["foreignCaller in_c"]


@both_ways
def test_sml(is_refused, tmp_path):
    binary = sml("profile").binary
    command = "env", "-C", binary.parent, binary, "paths", 200000
    summary, counts = paths_of(command, r"[ab]\d|spin", is_refused, tmp_path / "folded")
    assert_right(summary, counts, {"a1 a2 spin": 70, "b1 b2 spin": 30})

"""Descriptors that pile up are a finding, and those of a healthy program are not."""

import contextlib
import os
import re
import resource

import pytest

from tests.support.building import haskell, libraries
from tests.support.debugging import inspect
from tests.support.heaps import dump, heap, resting
from tests.support.matrix import flags

pytestmark = pytest.mark.once
PILE = re.compile(r"(?m)^(?:Known|Inferred): (\d+) (?:files|pipes|sockets|Handles) are open.*")


def handles():
    return haskell("handles", "9.6", flags("-O1"))


def sockets():
    return haskell("sockets", "9.0", flags("-O1 -threaded", libraries("9.0")))


@contextlib.contextmanager
def holding(built, mode, count):
    (built.folder / "plain").write_text("one two\n")
    with resting(built, mode, str(count)) as (process, _):
        yield process


def pile_in(*target):
    return PILE.search(inspect("stacks", *target).stdout)


def problems_in(*target):
    return [found for found in heap(*target)["findings"] if found["is_problem"]]


@pytest.mark.gdb
def test_lazy_reads_in_a_process_and_in_its_core(tmp_path):
    built = handles()
    with holding(built, "lazy", 150) as process:
        live, (first, *_) = pile_in("-p", process.pid), heap("-p", process.pid)["findings"]
        core = dump(process, tmp_path / "core")
    for pile in (live, pile_in(built.binary, core)):
        assert pile[1] == "150" and "lazy read" in pile[0] and "in Main.main at" in pile[0]
    assert first["text"].startswith("150 files are open") and "readFile'" in first["cure"]
    assert first["path"][0] == "thread 1"


def test_handles_in_a_top_level_list_and_handles_that_were_dropped():
    built = handles()
    with holding(built, "logs", 150) as process:
        assert f"top-level value Main.logs at {built.at('logs')}" in pile_in("-p", process.pid)[0]
        assert "Main.logs" in problems_in("-p", process.pid)[0]["path"][0]
    with holding(built, "dropped", 150) as process:
        assert "only a collection will close them" in problems_in("-p", process.pid)[0]["text"]


def test_sockets_that_their_peers_have_closed():
    with holding(sockets(), "forgotten", 150) as process:
        pile, (first, *_) = pile_in("-p", process.pid), heap("-p", process.pid)["findings"]
    assert first["text"].startswith("151 sockets are open")  # One of them listens.
    assert pile[1] == "150" and "peers have closed" in pile[0] and "in Main.main" in pile[0]


def test_plain_descriptors_are_a_finding_only_near_the_limit():
    with holding(handles(), "pipes", 100) as process:
        assert not pile_in("-p", process.pid)
        count = len(os.listdir(f"/proc/{process.pid}/fd"))
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (count + 2, count + 2))
        assert f"In all {count} are open" in pile_in("-p", process.pid)[0]


@pytest.mark.parametrize(
    ("program", "mode"),
    [
        *((handles, mode) for mode in ("workers", "shards", "finished")),
        *((sockets, mode) for mode in ("threads", "pool")),
    ],
)
def test_a_healthy_program_with_many_descriptors(program, mode):
    with holding(program(), mode, 200) as process:
        assert not pile_in("-p", process.pid)
        assert not problems_in("-p", process.pid)

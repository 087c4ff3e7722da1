"""Hangs and threads that the runtime's own records hide or misstate."""

import re

import pytest

from tests.support.building import haskell
from tests.support.debugging import debug, eventually, running
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb

AT_THE_HANG = "catch syscall 110"  # getppid; a gdb without XML knows no names.


def program(series="9.6", more=""):
    return haskell("hidden_hangs", series, f"-g -O1 -threaded {more}")


@every_ghc
def test_a_loop_in_a_function_that_allocates_elsewhere(series):
    with running(program(series), "loop", "+RTS", "-N2", "-qm") as process:
        why = eventually(
            lambda: debug(["-p", str(process.pid)], "hs why")[0],
            lambda text: "Main.worker" in text and "collector is waiting" in text,
        )
    known, inferred = why.splitlines()
    assert known.startswith("Known: ")
    assert "is running in Main.worker" in known
    assert "loop" not in known
    assert inferred.startswith("Inferred: ")
    assert "a loop that does not allocate: the collector is waiting for it" in inferred


@every_ghc
def test_a_deadlock_in_a_finalizer(series):
    *_, why = debug(program(series), AT_THE_HANG, "run finalizer", "hs why")
    assert "a deadlock, in a cycle" in why


@every_ghc
def test_a_thread_that_was_served_waits_for_its_capability(series):
    *_, threads, why = debug(
        program(series), AT_THE_HANG, "run served +RTS -N2 -qg -qm", "hs threads", "hs why"
    )
    (main,) = re.findall(r"(\d+) \[main\]", threads)  # It may be waiting for the others.
    assert set(re.findall(r"(\d+).*: waiting to take MVar", threads)) <= {main}
    assert set(re.findall(r"thread (\d+) waits to take MVar", why)) <= {main}
    assert re.search(r"^  \d+: ready to run", threads, re.M)


@pytest.mark.parametrize("generations", ["-G1", "-G3"])
def test_threads_are_found_as_a_collection_starts(generations):
    start = (
        AT_THE_HANG,
        f"run heap +RTS {generations}",
        "delete",
        "tbreak markCapability",
        "continue",
    )
    *_, threads = debug(program(), *start, "hs threads")
    assert threads.count("waiting to take MVar") == 3


@pytest.mark.parametrize("linking", ["", "-dynamic"])
def test_threads_under_the_non_moving_collector_are_listed_or_said_to_be_missing(linking):
    start = (AT_THE_HANG, "run heap +RTS -xn", "delete")
    marking = ("watch *(long *) &nonmoving_write_barrier_enabled", "continue")
    *_, threads, why = debug(program("9.0", linking), *start, *marking, "hs threads", "hs why")
    if linking:
        assert threads.endswith("holds the older threads until it ends.")
        assert why.startswith("The list is incomplete")
    else:
        assert threads.count("waiting to take MVar") == 3


def test_a_breakpoint_on_c_outlasts_the_loading_of_libraries():
    *_, stop = debug(program("9.0", "-dynamic"), "break usleep", "break getppid", "run finalizer")
    assert "Breakpoint 2, " in stop
    assert "Error in re-setting" not in stop

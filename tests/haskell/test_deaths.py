"""`hs catch`, `hs why` and `fun-inspect stacks` on a program that dies, live and from its core."""

import re

import pytest

from tests.support.building import haskell
from tests.support.debugging import debug, fast_frames, inspect, names
from tests.support.matrix import flags

pytestmark = pytest.mark.gdb
builds = pytest.mark.parametrize(
    "build", [("9.0", "-O1"), ("9.6", "-O0"), ("9.10", "-O1 -threaded")], ids=" ".join
)


def endings(build):
    return haskell("endings", build[0], flags(build[1]))


def explained(built, mode, tmp_path, *setup):
    """What gdb says at the stop, and `hs why`. The core must get the same explanation."""
    core = tmp_path / "core"
    commands = [*setup, f"run {mode}", "hs why", f"gcore {core}"]
    # The runtime's own complaints have the words that mark a bug of ours.
    *_, stop, why, _ = debug(built, *commands, expects_bugs=True)
    assert "fun-gdb: internal" not in stop + why and "Nothing found" not in why
    findings = inspect("stacks", built.binary, core).stdout.partition("\n\n")[0]
    core.unlink()
    assert findings.splitlines()[1:] == why.splitlines()[1:]
    return stop, why


@builds
def test_a_fault_in_c_names_the_call_and_its_caller(build, tmp_path):
    built = endings(build)
    stop, why = explained(built, "fault", tmp_path)
    assert "`hs why` explains this crash" in stop
    assert f"SIGSEGV in first_byte at {built.at('deref')}, at the address 0x0." in why
    assert re.search(r"safe foreign call first_byte, made by thread \d+ in Main\.", why)
    assert "-O1" in build[1] or f"in Main.initial at {built.at('initial')}" in why


@builds
def test_a_fault_in_a_finalizer_blames_no_thread(build, tmp_path):
    _, why = explained(endings(build), "finalizer-fault", tmp_path)
    assert "drop_badly, a C finalizer" in why and "no Haskell code called it" in why
    assert "Main." not in why


@builds
def test_a_finalizer_that_calls_back_is_caught_and_its_callback_named(build, tmp_path):
    built = endings(build)
    stop, why = explained(built, "finalizer-callback", tmp_path, "hs catch")
    assert "about to end the process" in stop
    assert "run_hook calls back into Haskell, by the callback through Main.asHook" in why
    trace = debug(built, "hs catch", "run finalizer-callback", "hs bt")[-1]
    assert "<callback through Main.asHook>" in names(fast_frames(trace)) and "zdmain" not in trace


def test_a_callback_from_an_unsafe_call_is_caught(tmp_path):
    built = endings(("9.6", "-O0"))
    _, why = explained(built, "unsafe-callback", tmp_path, "hs catch")
    assert "unsafe foreign call run_hook in Main.notify at" in why and "as `safe`" in why


def test_with_threads_such_a_callback_waits_for_its_own_caller(tmp_path):
    built = endings(("9.10", "-O1 -threaded"))
    setup = ["break run_hook", "run unsafe-callback", "break waitCondition thread 1", "continue"]
    assert (
        "waits for the capability that its own caller holds" in debug(built, *setup, "hs why")[-1]
    )


@builds
def test_a_fault_in_the_collector_gives_the_damaged_object_and_its_neighbour(build, tmp_path):
    _, why = explained(endings(build), "overrun", tmp_path)
    assert "the heap was damaged earlier" in why and "is a bystander" in why
    damaged = int(re.search(r"he object at (\w+) is damaged", why)[1], 16)
    neighbour = int(re.search(r"just after a byte array of 24 bytes at (\w+);", why)[1], 16)
    assert damaged - neighbour == 16 + 24


@builds
def test_running_out_of_memory_is_caught(build):
    limit = "set exec-wrapper prlimit --as=600000000"
    *_, stop, end = debug(endings(build), limit, "hs catch", "run hoard", "continue")
    assert "has run out of memory" in stop and "`hs heap`" in stop
    assert "exited with code" in end

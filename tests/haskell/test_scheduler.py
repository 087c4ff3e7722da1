"""Stops in the runtime's scheduler, and the runtime's functions in a stripped program."""

import json

import pytest

from gdb_ext.binary.dwarf_frames import CallFrames
from gdb_ext.binary.elf import Elf
from gdb_ext.binary.function_symbols import FunctionSymbols
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.indexer.build_facts import describe_build
from gdb_ext.haskell.indexer.runtime_functions import runtime_functions
from tests.support.building import ROOT, haskell, run
from tests.support.debugging import debug, frames, inspect, names
from tests.support.matrix import both_ways, every_ghc, flags

pytestmark = pytest.mark.gdb
BEGIN = ("set breakpoint pending on", "break getppid")


def scheduled(series, way):
    return haskell("scheduled", series, flags("-O1", way))


def survey(program, arguments, stops):
    *_, result = debug(
        program,
        *(*BEGIN, f"run {arguments} +RTS -V0", "delete"),
        f"source {ROOT / 'tests/drivers/scheduling.py'}",
        f"python survey({stops})",
    )
    return json.loads(result.splitlines()[-1])


@pytest.mark.parametrize(
    ("series", "way", "mode"),
    [("9.0", "", "worker"), ("9.0", "", "three"), ("9.6", "-threaded", "three")],
)
def test_each_instruction_between_two_runs_has_the_last_stack_or_the_next(series, way, mode):
    result = survey(scheduled(series, way), mode, 150)
    assert result["stops"] >= 150
    assert (result.get("without", 0), result["empty"], result["wrong"]) == (0, 0, [])


def test_gdb_steps_over_and_out_of_the_schedulers_calls():
    *_, finished, _, stepped = debug(
        scheduled("9.0", ""),
        *(*BEGIN, "run alone +RTS -V0", "delete", "tbreak dirty_TSO", "continue", "finish", "bt"),
        *("nexti 8", "bt"),
    )
    for trace in (finished, stepped):
        shown = names(frames(trace))
        assert shown[0] == "scheduleWaitThread" and "Main.polite" in shown


@every_ghc
@both_ways
def test_the_functions_that_are_recognised_are_those_that_had_the_names(series, way, tmp_path):
    binary, bare = scheduled(series, way).binary, tmp_path / "main"
    run(["strip", binary, "-o", bare])
    elf, truth = Elf(str(bare)), FunctionSymbols(Elf(str(binary)))
    facts, _ = describe_build(elf, elf)
    scanner = backend_for(elf.architecture()).scanner
    found = runtime_functions(elf, scanner, facts, CallFrames(elf).ranges())
    # The C compiler's copies of a function have names such as scheduleDoGC.isra.0.
    assert [truth.name_at(at).partition(".")[0] for at, _ in found.values()] == list(found)
    expected = {"scheduleWaitThread", "GarbageCollect", "compact"}
    expected |= {"scheduleWorker", "gcWorkerThread", "yieldCapability"} if way else {"awaitEvent"}
    assert found.keys() >= expected


@pytest.mark.once
def test_a_stripped_programs_io_manager_is_known_while_it_is_ready_to_run(tmp_path):
    """Before GHC 9.6 it has no label."""
    program, bare, core = scheduled("9.0", "-threaded"), tmp_path / "main", tmp_path / "core"
    run(["strip", program.binary, "-o", bare])
    stop = ("break *stg_yieldzh", "run asleep", "delete", "break *StgReturn", "continue")
    debug(program, *stop, "with scheduler-locking on -- stepi 60", f"gcore {core}", load=False)
    named, stripped = (
        json.loads(inspect("stacks", "--json", binary, core).stdout)["threads"]
        for binary in (program.binary, bare)
    )
    kinds = [(thread["state"], thread["is_runtime"]) for thread in stripped]
    assert kinds == [(thread["state"], thread["is_runtime"]) for thread in named]
    assert ("runnable", True) in kinds

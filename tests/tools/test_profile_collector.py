"""A profile says why the collector dominates it, and the flag that it advises does help.

The runs are long enough for a diagnosis on a much faster machine, and for each share to be five
standard deviations from the one that decides it.
"""

import os
import re
import struct
import subprocess

import pytest

from gdb_ext.haskell.profiling.collector import counters
from tests.support.building import haskell, run, toolchain
from tests.support.debugging import inspect
from tests.support.matrix import every_ghc


def memory(series="9.6"):
    return haskell("memory", series, "-g -O1 -threaded")


def diagnoses(*command):
    done = inspect("profile", "-r", 400, "--", *command)
    assert done.returncode == 0, done.stderr
    before = re.split(r"(?m)^[\d,]+ samples in", done.stderr)[0]
    return [" ".join(text.split()) for text in before.split("\n\n") if text]


def advised(text):
    return re.search(r"`\+RTS (\S+)`", text)[1]


def statistics(*command):
    """The runtime's own account of a run, whose command must end in its options."""
    command = [*map(str, command), "-t", "--machine-readable"]
    text = subprocess.run(command, capture_output=True, text=True).stderr
    return {name: float(value) for name, value in re.findall(r'"(\w+)", "([\d.]+)"', text)}


def assert_helps(flag, figure, factor, *command):
    assert statistics(*command, flag)[figure] < factor * statistics(*command)[figure]


@every_ghc
def test_idle_collections_and_who_wakes_the_program(series):
    built = memory(series)
    command = built.binary, "idle", 10, "+RTS", "-I0.03"
    (found,) = diagnoses(*command)
    assert re.match(r"Known: the collector takes \d+% of the time, because of idle", found)
    assert "about 33.6 MB of live data" in found or "about 33.7 MB of live data" in found
    assert found.count("which sleeps") == 1 and f"Main.heartbeat at {built.at('beat')}" in found
    assert_helps(advised(found), "copied_bytes", 0.6, *command)


def test_idle_collections_are_inferred_without_symbols(tmp_path):
    run(["strip", memory().binary, "-o", tmp_path / "main"])
    (found,) = diagnoses(tmp_path / "main", "idle", 8, "+RTS", "-I0.03")
    assert "because of idle collections" in found


@every_ghc
def test_a_small_nursery(series):
    command = memory(series).binary, "nursery", 9000, "+RTS", "-A1m"
    (found,) = diagnoses(*command)
    assert "the nursery of 1.0 MB (-A1m) is too small" in found
    assert_helps(advised(found), "copied_bytes", 0.2, command[0], "nursery", 600, *command[3:])


def test_a_large_live_heap():
    command = memory().binary, "large", 3000, "+RTS"
    (found,) = diagnoses(*command)
    assert "because of a large live heap" in found and "hold less" in found
    assert_helps(advised(found), "copied_bytes", 0.9, command[0], "large", 1800, "+RTS")


def test_collections_that_the_program_asks_for_are_not_called_idle():
    (found,) = diagnoses(memory().binary, "forced", 40)
    assert "major collections are asked for" in found


def test_parallel_collection_on_one_core():
    one_core = "taskset", "-c", min(os.sched_getaffinity(0)), memory("9.0").binary
    command = *one_core, "parallel", 1500, "+RTS", "-N4", "-qn4", "-A256k"
    (found,) = diagnoses(*command)
    assert "4 capabilities wait" in found and "may run on only 1 core" in found
    assert_helps(advised(found), "total_cpu_seconds", 0.5, *command)


@pytest.mark.parametrize(
    "arguments",
    ["healthy 300000", "nursery 3000 +RTS -A64m", "parallel 60000 +RTS -N1"],
)
def test_a_healthy_collector_has_no_diagnosis(arguments):
    assert diagnoses(memory().binary, *arguments.split()) == []


def offsets_in(layout, start=0):
    """The offset of each field of a `struct.Struct`, without its padding."""
    parts = re.findall(r"\d*[a-zA-Z?]", layout.format)
    starts = (struct.calcsize("<" + "".join(parts[:number])) for number in range(len(parts)))
    return [start + at for at, part in zip(starts, parts, strict=True) if part[-1] != "x"]


@every_ghc
def test_the_layouts_match_the_compilers_headers(series, tmp_path):
    tail_at = counters.FLAGS_TAIL_AT[series != "9.0"]
    expected = [
        (
            "RTSStats",
            "gcs major_gcs allocated_bytes max_mem_in_use_bytes cumulative_live_bytes copied_bytes"
            " gc.threads gc.live_bytes",
            offsets_in(counters.STATS),
        ),
        (
            "GC_FLAGS",
            "initialStkSize minAllocAreaSize heapSizeSuggestion heapSizeSuggestionAuto"
            " oldGenFactor",
            offsets_in(counters.FLAGS_HEAD, counters.FLAGS_HEAD_AT),
        ),
        (
            "GC_FLAGS",
            "useNonmoving generations compact idleGCDelayTime interIdleGCWait doIdleGC",
            offsets_in(counters.FLAGS_TAIL, tail_at),
        ),
        (
            "generation",
            "n_large_blocks n_compact_blocks",
            [counters.LARGE_BLOCKS, counters.COMPACT_BLOCKS],
        ),
    ]
    checks = [
        f'_Static_assert(offsetof({structure}, {field}) == {offset}, "{field}");\n'
        for structure, fields, offsets in expected
        for field, offset in zip(fields.split(), offsets, strict=True)
    ]
    (tmp_path / "check.c").write_text('#include <stddef.h>\n#include "Rts.h"\n' + "".join(checks))
    run([toolchain(f"ghc-{series}"), "-c", "check.c"], tmp_path)

"""malloc's blocks, against mallinfo2 and what the program is known to keep."""

import re

import pytest

from tests.support.debugging import debug, inspect
from tests.support.heaps import dump, heap, resting, state_of
from tests.tools.test_profile_collector import memory

# GHC 9.0 links with the machine's glibc, and 9.6 with Debian 13's.
both_glibcs = pytest.mark.parametrize("series", ["9.0", "9.6"])


@pytest.fixture(autouse=True)
def without_llvmlite(monkeypatch):
    monkeypatch.setenv("FUN_GDB_PLAIN_PYTHON", "1")  # These heaps are tiny.


def blocks_of(report, size):
    rows = report["outside"]["malloc"]["sizes"]
    return sum(row["blocks"] for row in rows if row["smallest"] <= size <= row["largest"])


def assert_scattered(report, counted):
    malloc = report["outside"]["malloc"]
    # mallinfo2 takes the tcache's blocks and the arenas' own headers to be in use.
    assert malloc["is_whole"] and 0 <= counted - malloc["live_bytes"] < 40_000
    assert (blocks_of(report, 100_016), blocks_of(report, 3_002_368)) == (700, 5)
    for size in (208, 96):  # The runtime has a few of its own.
        assert 1500 <= blocks_of(report, size) < 1530


@both_glibcs
def test_every_arena_and_mapped_block_is_counted(series):
    with resting(memory(series), "scatter", "0") as (process, counted):
        assert_scattered(heap("-p", process.pid), counted)


@pytest.mark.gdb
@pytest.mark.once
def test_a_core_has_the_same_blocks(tmp_path):
    built = memory("9.0")
    with resting(built, "scatter", "0") as (process, counted):
        core = dump(process, tmp_path / "core")
    report = heap(built.binary, core)
    assert_scattered(report, counted)
    assert report["findings"][0]["kind"] == "malloc leak"
    (text,) = debug([built.binary, core], "hs heap")
    assert re.search(r"(69\d|700) blocks of 100.0 kB", " ".join(text.split()))
    assert "`hs allocations`" in " ".join(text.split())
    core.unlink()


@pytest.mark.gdb
@both_glibcs
def test_a_leak_is_found_and_then_its_line(series):
    built = memory(series)
    with resting(built, "leak", "5000") as (process, _):
        (found,) = heap("-p", process.pid)["findings"]
        assert found["is_problem"] and f"fun-inspect allocations -p {process.pid}" in found["cure"]
        assert re.search(r'blocks of 4.0 kB, with text such as "xxxx', found["text"])
        done = inspect("allocations", "-d", 2, "-p", process.pid)
        assert state_of(process) in "RS" and process.poll() is None
    verdict, _, table = done.stdout.partition("\n\n")
    verdict = " ".join(verdict.split())
    assert re.match(r"Known: ([\d,]+) of \1 blocks, of 4.0 kB", verdict), done
    assert "Main.encodedLength" in verdict and "scratchSum" not in verdict
    assert re.search(rf"{built.at('leak')}\b", verdict)
    assert re.search(r"0 B +0 +[\d,]+  realloc, .*scratchSum", table)


@pytest.mark.gdb
def test_tracing_ends_in_a_program_that_allocates_nothing():
    with resting(memory(), "list", "0") as (process, _):
        done = inspect("allocations", "-d", 1, "-p", process.pid)
        assert done.returncode == 0 and "Known" not in done.stdout, done
        print(file=process.stdin, flush=True)
        assert process.wait(timeout=60) == 0


@pytest.mark.parametrize(
    "mode, kind", [("held", "malloc"), ("list", "malloc"), ("fragment", "malloc free")]
)
def test_memory_that_is_in_use_or_freed_is_described_and_is_no_problem(mode, kind):
    with resting(memory(), mode, "10000") as (process, _):
        (found,) = heap("-p", process.pid)["findings"]
        text = inspect("heap", "-p", process.pid).stdout
    assert (found["kind"], found["is_problem"]) == (kind, False)
    assert found["bytes"] == pytest.approx(60e6 if mode == "fragment" else 42e6, rel=0.1)
    assert text.startswith("Note: ") and "cure" not in text

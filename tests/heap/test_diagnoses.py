"""Each usual leak is named, with its place and its holder."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.building import ROOT, haskell, with_variables
from tests.support.debugging import debug, inspect, running
from tests.support.heaps import heap, resting
from tests.support.matrix import both_levels, every_ghc, flags
from tests.support.sml import run, sml


def leaks(series="9.6", level="-O1"):
    return haskell("leaks", series, flags(level))


def first_finding(built, mode):
    with resting(built, mode) as (process, _):
        return heap("-p", process.pid)["findings"][0]


def joined(text):
    return " ".join(text.split())


@every_ghc
@both_levels
def test_a_chain_of_thunks(series, level):
    built = leaks(series, level)
    found = first_finding(built, "thunks")
    assert re.match(r"(a chain of|2 chains of up to) 200,00\d thunks hold", found["text"])
    assert f" Main.count {built.at('lazy')}" in found["text"]
    assert "IORef" in found["path"] and "modifyIORef'" in found["cure"]


@every_ghc
@both_levels
def test_a_top_level_list(series, level):
    built = leaks(series, level)
    found = first_finding(built, "top-level")
    assert found["path"][0] == f"the top-level value Main.squares at {built.at('squares')}"
    assert found["bytes"] == pytest.approx(200_000 * 40, rel=0.01)


@every_ghc
def test_stable_pointers(series):
    found = first_finding(leaks(series), "stable")
    assert re.match(r"200,0\d\d stable pointers hold 14.4 MB, .*Main.Kept", found["text"])


def test_threads_and_stacks_that_pile_up():
    built = leaks()
    threads, stack = (first_finding(built, mode)["text"] for mode in ("threads", "stack"))
    assert threads.startswith("5,001 threads") and built.at("parked") in threads
    assert "takes 6.7 MB, and is mostly frames of Main.descend at Main.hs:" in stack


def test_a_healthy_heap_has_no_finding():
    with resting(leaks(), "nothing") as (process, _):
        assert inspect("heap", "-p", process.pid).stdout.startswith("Nothing stands out")


def test_the_path_has_variables_and_fields_by_name():
    path = first_finding(with_variables("leaks"), "sessions")["path"]
    assert path[0] == "thread 1" and "Env.sessions" in path
    assert any(each.endswith(", variable env") for each in path)


@every_ghc
def test_pinned_blocks_that_are_nearly_empty(series):
    built = haskell("pinned_sieve", series, "-g -O1")
    with running(built) as process:
        (found,) = heap("-p", process.pid)["findings"]
    assert found["kind"] == "pinned blocks" and found["bytes"] == pytest.approx(80e6, rel=0.05)
    assert "belongs to Data.ByteString" in found["text"] and "ShortByteString" in found["cure"]
    assert "Main.lookUp" in found["text"] or series == "9.0"  # There, only the library makes them.


@pytest.mark.gdb
@every_ghc
def test_a_heap_overflow_points_to_the_heap(series):
    built = haskell("heap_exhausted", series, "-g -O1")
    _, stop, report = debug(built, "hs catch", "run +RTS -M48m", "hs heap")
    assert "`hs heap` says what fills the heap" in stop
    assert f"makes Main.Entry in Main.record at {built.at('record')}" in joined(report)
    assert "> IORef > list cell" in joined(report)


@pytest.mark.gdb
@pytest.mark.parametrize("kind", ["time", "c-time"])
def test_mlton_out_of_memory(kind):
    built = sml("out_of_memory", kind)
    commands = "break exit", *run(built, "@MLton max-heap 64m --"), "sml heap"
    finding = joined(debug(built, *commands)[-1].partition("\n\n")[0])
    assert finding.startswith("Note: one structure holds")
    assert re.search(r"Held by: .*Graph.walk.*under reachable", finding)


@pytest.mark.gdb
def test_the_size_and_the_retainers_of_one_value():
    built = with_variables("leaks")
    commands = f"break {built.at('report')}", "run sessions </dev/null", "hs size env"
    commands += "hs retainers env.sessions", "hs heap Session", "hs size 3", "hs heap Nothingness"
    _, _, size, holders, row, number, unknown = debug(built, *commands)
    reaches, retains = map(float, re.findall(r"([\d.]+) MB", size))
    assert reaches >= retains > 30
    assert re.match(r"Held by: thread 1.* Env.sessions", joined(holders))
    assert "200,000 of Main.Session" in row
    assert "\n" not in number and "the census has no row named Nothingness" in unknown


def test_an_info_table_map_gives_types_and_sites():
    built = haskell("leaks", "9.6", "-O1 -finfo-table-map -fdistinct-constructor-tables")
    with resting(built, "sessions") as (process, _):
        census = heap("--census", "-p", process.pid)["census"]
    (row,) = (each for each in census if each["name"] == "Main.Session")
    assert row["place"].startswith(built.at("remember"))


def test_what_has_grown_and_the_flame_graph(tmp_path):
    baseline, picture = tmp_path / "before.json", tmp_path / "heap.svg"
    with resting(leaks(), "growing") as (process, _):
        baseline.write_text(json.dumps(heap("-p", process.pid)))
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        done = inspect("heap", "-p", process.pid, "--baseline", baseline, "--svg", picture)
    grown = done.stdout.partition("\n\n")[0]
    assert "+4.8 MB  Main.Session" in grown and "thunk Main.count" not in grown
    assert "Known: one structure" in done.stdout and "since the baseline." in joined(done.stdout)
    titles = [each.text for each in ElementTree.parse(picture).iterfind(".//{*}title")]
    assert any(each.startswith("Main.Session") for each in titles)


def test_a_report_of_version_1_is_a_baseline_and_its_keys_are_kept():
    sample = ROOT / "tests/samples/heap-1.json"
    old = json.loads(sample.read_text())
    with resting(leaks(), "thunks") as (process, _):
        new = heap("-p", process.pid, "--baseline", sample)
    assert new["growth"]["live_bytes"] == new["live_bytes"] - old["live_bytes"]
    assert old.keys() <= new.keys()
    for key in ("census", "holders", "findings"):
        assert old[key][0].keys() <= new[key][0].keys()


@pytest.mark.parametrize(
    "text, error",
    [
        ("[1]", "was not written by"),
        ("\xff", "was not written by"),
        ('{"format": "fun-gdb heap", "version": 99}', "needs a newer fun-gdb"),
    ],
)
def test_a_bad_baseline(text, error, tmp_path):
    (tmp_path / "bad").write_text(text)
    done = inspect("heap", "-p", 1, "--baseline", tmp_path / "bad")
    assert done.returncode == 1 and error in done.stderr and done.stderr.count("\n") == 1

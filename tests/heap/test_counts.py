"""The census agrees with the runtime's own counts, however and whenever the heap is read."""

import json
import re
import signal
import subprocess

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import InspectError
from gdb_ext.haskell.language import LANGUAGE
from gdb_ext.heap.access import access_of
from gdb_ext.heap.engines import Engine
from gdb_ext.targets import heap_copy
from gdb_ext.targets.live import LiveProcess
from tests.support.building import haskell
from tests.support.debugging import (
    debug,
    environment,
    inspect,
    inspect_command,
)
from tests.support.heaps import dump, heap, objects, resting, state_of
from tests.support.matrix import both_ways, every_ghc, flags
from tests.support.sml import sml

KEPT = 8000  # In the program's zoo.


def leaks(series="9.6", way=""):
    return haskell("leaks", series, flags("-O1", way))


@pytest.mark.gdb
@every_ghc
@both_ways
def test_live_bytes_are_the_runtimes_from_a_process_and_from_its_core(series, way, tmp_path):
    built = leaks(series, way)
    with resting(built, "zoo", "+RTS", "-T") as (process, live):
        report = heap("-p", process.pid)
        core = dump(process, tmp_path / "core")
        assert "zoo\n" in process.communicate("")[0] and process.returncode == 0
    assert report["live_bytes"] == pytest.approx(live, rel=0.001)
    assert (objects(report, "Main.Kept"), objects(report, "Main.Session")) == (KEPT, 200_000)
    assert heap(built.binary, core)["census"][:5] == report["census"][:5]


@every_ghc
@pytest.mark.parametrize("way, options", [("", ""), ("", "-xn"), ("-threaded", "-xn")])
def test_the_census_is_that_of_the_heap_profiler(series, way, options, tmp_path):
    built = leaks(series)
    (tmp_path / "main").symlink_to(built.binary)
    profiling = [tmp_path / "main", "zoo", "+RTS", "-hT", "-i0", "-A256m"]
    subprocess.run(profiling, cwd=tmp_path, input=b"", capture_output=True, check=True)
    samples = (tmp_path / "main.hp").read_text().split("BEGIN_SAMPLE")
    rows = re.findall(r"^\S+?:(\S+)\t(\d+)$", max(samples, key=len), re.M)
    theirs = {name: int(size) for name, size in rows if int(size) > 100_000}
    theirs["list cell"] = theirs.pop("GHC.Types.:")
    with resting(leaks(series, way), "zoo", "+RTS", *options.split()) as (process, _):
        ours = {row["name"]: row["bytes"] for row in heap("--census", "-p", process.pid)["census"]}
    assert len(theirs) == 5
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=0.002)


@pytest.mark.parametrize(
    "series, way, options",
    [("9.0", "", ""), ("9.6", "-threaded", "-N2"), ("9.10", "-threaded", "-xn"), ("9.6", "", "-c")],
)
def test_nothing_is_lost_at_random_moments(series, way, options):
    with resting(leaks(series, way), "busy", "+RTS", *options.split()) as (process, _):
        counts = [objects(heap("--census", "-p", process.pid), "Main.Kept") for _ in range(3)]
    assert counts == [KEPT] * 3


@pytest.mark.gdb
@every_ghc
def test_cores_from_the_middle_of_a_collection(series, tmp_path):
    built = leaks(series)
    commands = ["break churn", "run busy >/dev/null", "delete", "tbreak performMajorGC", "continue"]
    commands += ["tbreak GarbageCollect", "continue", "break evacuate"]
    for number, skipped in enumerate((1, 40, 3000)):
        commands += [f"ignore $bpnum {skipped}", "continue", f"gcore {tmp_path}/{number}"]
    debug(built, *commands)
    reports = [heap("--census", built.binary, tmp_path / str(number)) for number in range(3)]
    assert [objects(each, "Main.Kept") for each in reports] == [KEPT] * 3


@pytest.mark.gdb
def test_a_core_from_a_compaction_is_not_trusted(tmp_path):
    built, core = leaks(), tmp_path / "core"
    debug(built, "break compact", "run busy +RTS -c >/dev/null", "stepi 2000", f"gcore {core}")
    done = inspect("heap", built.binary, core)
    assert done.returncode == 1
    assert "the collector is compacting the heap, so it cannot be trusted" in done.stderr


@pytest.mark.gdb
def test_damage_is_counted_and_the_rest_is_analysed(tmp_path):
    built, core = leaks(), tmp_path / "core"
    table = Elf(str(built.binary)).symbol("Main_Session_con_info")[0].to_bytes(8, "little")
    smash = (
        f"python inferior = gdb.selected_inferior(); table = {table!r}; "
        "size = int(gdb.parse_and_eval('*(long *)&peak_mblocks_allocated')) << 20; "
        "[inferior.write_memory(at, bytes(inferior.read_memory(at, 1 << 20))"
        ".replace(table, b'scribble', 10)) "
        "for at in range(0x4200000000, 0x4200000000 + size, 1 << 20)]"
    )
    with resting(built, "sessions") as (process, _):
        debug(["-p", str(process.pid)], smash, f"gcore {core}", "kill", load=False)
    done = inspect("heap", "--json", built.binary, core)
    report = json.loads(done.stdout)
    (lost,) = re.findall(r"([\d,]+) objects or pointers are damaged", done.stderr)
    assert objects(report, "Main.Session") == 200_000 - int(lost.replace(",", "")) < 200_000
    assert objects(report, "Data.Map.Internal.Bin") == 200_000


def test_plain_python_gives_the_same_and_says_how_to_be_quicker():
    with resting(leaks(), "threads") as (process, _):
        quick = heap("-p", process.pid)
        done = inspect("heap", "--json", "-p", process.pid, FUN_GDB_PLAIN_PYTHON=1)
    assert done.stderr.count("pipx inject fun-gdb llvmlite") == 1
    plain = json.loads(done.stdout)
    assert [plain[key] == quick[key] for key in ("census", "holders", "findings")] == [True] * 3


def test_the_process_carries_on_if_the_tool_is_killed_in_the_pause():
    with resting(leaks(), "sessions") as (process, _):
        command = inspect_command("heap", "-p", process.pid)
        with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as tool:
            while state_of(process) != "t":
                assert tool.poll() is None
            tool.send_signal(signal.SIGKILL)
        assert process.communicate("", timeout=60)[0].endswith("sessions\n")


def test_too_little_memory_is_refused_beforehand(monkeypatch):
    monkeypatch.setattr(heap_copy, "available_memory", lambda: 50_000_000)
    with resting(leaks(), "sessions") as (process, _):
        live = LiveProcess(process.pid, print)
        access = access_of(LANGUAGE.runtime(live.program(), print))
        with pytest.raises(InspectError, match=r"may need \d+\.\d MB of memory, and 50.0 MB is"):
            heap_copy.from_process(Engine(), live, access, False)


@pytest.mark.parametrize("kind", ["time", "c-time", "plain"])
def test_mltons_live_bytes(kind):
    with resting(sml("heap", kind)) as (process, live):
        report = heap("-p", process.pid)
    assert report["live_bytes"] == pytest.approx(live, rel=0.001)
    assert (objects(report, "string") - 2**17) in range(-1, 20)

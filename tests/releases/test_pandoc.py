"""pandoc as its authors release it: static, stripped and linked with musl. 3.1.3 is dynamic.

These are the only programs of GHC 9.2 and 9.8 that the tests run.
"""

import contextlib
import json
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.building import toolchain
from tests.support.debugging import debug, eventually, frames, inspect, names
from tests.support.heaps import heap
from tests.tools.test_profile import shares

COMPILERS = {"2.16.2": "8.10", "3.1.3": "9.2", "3.6.4": "9.6", "3.8.3": "9.8", "3.12.1": "9.10"}
IN_CI = "3.6.4"
SECTION = "# Heading {0}\n\nSome *text* with a [link](x{0}) and `code`.\n\n- one\n- two\n\n"
# A line of +RTS -S: the bytes allocated, copied and live, and at last the generation.
COLLECTION = re.compile(r"^ *\d+ +\d+ +(\d+) .*\(Gen: +(\d+)\)", re.M)

pytestmark = [
    pytest.mark.gdb,
    pytest.mark.once,
    pytest.mark.parametrize(
        "version",
        [
            pytest.param(version, marks=() if version == IN_CI else pytest.mark.releases)
            for version in COMPILERS
        ],
    ),
]


def pandoc(version):
    return toolchain(f"pandoc-{version}")


def document(folder, sections):
    path = folder / "input.md"
    path.write_text("".join(map(SECTION.format, range(sections))))
    return path


def allow_cores():
    _, most = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


@contextlib.contextmanager
def started(version, folder, *arguments):
    """A process whose input never ends, and whose output is never read."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [pandoc(version), *arguments, "+RTS", "-Scollections"]
    with subprocess.Popen(command, cwd=folder, preexec_fn=allow_cores, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def collections(folder):
    """The live bytes and the generation of each collection so far."""
    log = folder / "collections"
    found = COLLECTION.findall(log.read_text()) if log.exists() else []
    return [(int(live), int(generation)) for live, generation in found]


def stacks(*target):
    done = inspect("stacks", "--json", *target)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def check_threads(report, *states):
    """Check that there is the main thread in one of some states, and the two managers."""
    (main,) = (thread for thread in report["threads"] if thread["is_main"])
    assert main["state"] in states
    assert main["frames"][-1]["name"] == "<catch>"
    assert sum(thread["is_runtime"] for thread in report["threads"]) == 2
    return main


def live_bytes(*target):
    report = heap(*target)
    assert not report["problems"]
    return report["live_bytes"]


def test_waiting_for_input(version, tmp_path):
    assert f"GHC {COMPILERS[version]}." in inspect("doctor", pandoc(version)).stdout
    core = tmp_path / "dumped"
    with started(version, tmp_path) as process:
        # The runtime collects everything once it is idle.
        ((counted, _),) = eventually(lambda: collections(tmp_path)[-1:], bool)
        report = stacks("-p", process.pid)
        text = inspect("stacks", "-p", process.pid).stdout
        measured = live_bytes("-p", process.pid)
        wall = inspect("profile", "--wall", "-d", 0.3, "-p", process.pid).stdout
        listing, why, trace, census, _ = debug(
            ["-p", str(process.pid)], "hs threads", "hs why", "bt", "hs heap", f"gcore {core}"
        )
        process.send_signal(signal.SIGABRT)
        process.wait()
    main = check_threads(report, "I/O")
    assert (main["wait"]["descriptor"], report["findings"]) == (0, [])
    assert "\nOS thread" not in text  # All of them are known to be idle.
    print(f"{version}: {measured} of {counted} bytes")
    # The runtime counts whole blocks of pinned objects.
    assert counted - 16_384 < measured <= counted
    assert shares(wall)["waiting"] == 100
    assert "waiting for I/O on fd 0" in listing and why.startswith("Nothing found")
    shown = names(frames(trace))
    first = shown.index("<Haskell thread, waiting while the scheduler runs>") + 1
    assert shown[first - 2] == "scheduleWaitThread"
    assert shown[first:].count("<catch>") == [f["name"] for f in main["frames"]].count("<catch>")
    assert f"{measured / 1000:.1f} kB is live" in census
    cores = [core]
    if Path("/proc/sys/kernel/core_pattern").read_text() == "core\n":
        cores += tmp_path.glob("core*")
    for path in cores:
        assert check_threads(stacks(pandoc(version), path), "I/O")["frames"] == main["frames"]
        assert live_bytes(pandoc(version), path) == measured
        path.unlink()


def test_converting(version, tmp_path):
    with started(version, tmp_path, document(tmp_path, 20_000)) as process:
        eventually(lambda: collections(tmp_path), lambda done: len(done) > 10)
        report = stacks("-p", process.pid)
        measured = live_bytes("-p", process.pid)
        summary = inspect("profile", "-r", 200, "-d", 1, "-p", process.pid).stdout
    check_threads(report, "running", "runnable")
    assert not any(finding["is_problem"] for finding in report["findings"])
    # Each count is an upper bound, as the old generation is seldom collected.
    assert 1_000_000 < measured < max(collections(tmp_path))[0] + 8_000_000
    assert shares(summary)["Haskell"] > 20 and shares(summary)["garbage collector"] > 1


def test_within_a_collection(version, tmp_path):
    """With one generation, the runtime's count is exact for the collection that was stopped."""
    core, log = tmp_path / "dumped", tmp_path / "collections"
    command = f"run {document(tmp_path, 3000)} -o {tmp_path}/output.html +RTS -G1 -S{log}"
    passed = 100
    *_, trace, listing, _, _, _ = debug(
        pandoc(version),
        *("break GarbageCollect", f"ignore 1 {passed}", command),
        *("with scheduler-locking on -- stepi 5000", "bt", "hs threads", f"gcore {core}"),
        *("continue", "kill"),
    )
    shown = names(frames(trace))
    assert shown.index("GarbageCollect") < shown.index("scheduleWaitThread")
    assert "paused for a collection" in shown[shown.index("scheduleWaitThread") + 1]
    assert "[main]: ready to run" in listing
    check_threads(stacks(pandoc(version), core), "runnable")
    counted, _ = collections(tmp_path)[passed]
    measured = heap(pandoc(version), core)["live_bytes"]
    print(f"{version}: {measured} of {counted} bytes")
    assert measured == pytest.approx(counted, rel=0.03)
    core.unlink()

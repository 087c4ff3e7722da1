"""`fun-inspect stacks` on unusual stacks: very deep, damaged, or from a newer runtime."""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

from tests.support.building import ROOT, haskell, run
from tests.support.debugging import environment, eventually, inspect, running

FRAMES = 2_000_000
# These run fun-inspect. The first prints its peak memory, and the second starts with none to spare.
_MEASURED = """
import re, sys
from gdb_ext.cli.main import main
main()
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""
_STARVED = """
import resource, sys
import gdb_ext.cli.stacks
from gdb_ext.cli.main import main
def starve(report, *arguments, read=gdb_ext.cli.stacks.StackReport.read):
    resource.setrlimit(resource.RLIMIT_AS, (1, resource.RLIM_INFINITY))
    read(report, *arguments)
gdb_ext.cli.stacks.StackReport.read = starve
sys.exit(main())
"""


def program():
    return haskell("deep_stack", "9.6", "-g -O1 -threaded")


def stacks_by(script, process, *options):
    command = [sys.executable, "-c", script, "stacks", *options, "-p", str(process.pid)]
    return subprocess.run(command, capture_output=True, text=True, env=environment(PYTHONPATH=ROOT))


def test_a_deep_stack_takes_less_than_twice_its_size():
    with running(program(), "100") as process:
        inspect("stacks", "-p", process.pid)  # Indexing is not measured.
        least = int(stacks_by(_MEASURED, process, "--json").stderr)
    with running(program(), str(FRAMES)) as process:
        done = stacks_by(_MEASURED, process, "--json")
    (main,) = (thread for thread in json.loads(done.stdout)["threads"] if thread["is_main"])
    assert max(frame["times"] for frame in main["frames"]) == FRAMES
    assert main["frames"][-1]["name"] == "Main.main"
    assert 1024 * (int(done.stderr) - least) < 2 * 8 * FRAMES


def test_running_out_of_memory_takes_one_line():
    with running(program(), str(FRAMES)) as process:
        inspect("doctor", program().binary)
        done = stacks_by(_STARVED, process)
        assert process.communicate("\n")[0] == f"{FRAMES}\n"
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1:] == ["fun-inspect: there is not enough memory to go on"]
    assert "Traceback" not in done.stderr


def test_an_unwind_entry_that_runs_into_the_next_ones(tmp_path):
    binary = shutil.copy(program().binary, tmp_path)
    start = re.search(r"(\w+) T scheduleWaitThread\n", run(["nm", binary]))[1]
    entry = re.search(rf"(?m)^(\w+) .* FDE .*pc={start}\.\.", run(["readelf", "-wf", binary]))[1]
    section = re.search(r"\.eh_frame +\S+ +\w+ (\w+)", run(["readelf", "-SW", binary]))[1]
    with open(binary, "r+b") as file:
        file.seek(int(section, 16) + int(entry, 16) + 3)  # The top byte of its length.
        file.write(b"\x62")
    with running(SimpleNamespace(binary=binary), "3") as process:
        done = inspect("stacks", "--all", "-p", process.pid)
    assert "Main.count" in done.stdout
    assert re.search(r"Some frames are missing: the unwind rows at \w+ lead to no", done.stdout)


def test_the_idle_thread_is_known_by_the_name_that_ghc_9_12_gives_its_wait(tmp_path):
    renaming = "--redefine-sym=awaitEvent=awaitCompletedTimeoutsOrIOSelect"
    run(["objcopy", renaming, haskell("deep_stack", "9.6", "-g -O1").binary, tmp_path / "main"])
    with running(SimpleNamespace(binary=tmp_path / "main"), "3") as process:
        assert "awaitCompleted" in eventually(
            lambda: inspect("stacks", "--all", "-p", process.pid).stdout,
            lambda text: "awaitCompleted" in text,
        )
        assert "OS thread" not in inspect("stacks", "-p", process.pid).stdout

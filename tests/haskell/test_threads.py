"""`hs threads`, `hs thread`, `hs why` and `fun-inspect stacks`, live and from cores."""

import json
import os
import re
import resource
import signal
import subprocess
import time

import pytest

from gdb_ext.haskell.runtime import HaskellRuntime
from gdb_ext.model.threads import Surroundings
from gdb_ext.targets.live import LiveProcess
from tests.support.building import haskell
from tests.support.debugging import (
    debug,
    eventually,
    fast_frames,
    frames,
    inspect,
    inspect_command,
    running,
    session,
)
from tests.support.matrix import both_levels, both_ways, every_ghc, flags
from tests.support.sml import sml

pytestmark = pytest.mark.gdb


def hangs(series="9.6", level="-O0", way="-threaded"):
    return haskell("hangs", series, flags(level, way))


def hanging(program, mode, size=1, way="-threaded"):
    return running(program, mode, str(size), *(["+RTS", "-N2"] if way else []))


def attached(process, *commands):
    return debug(["-p", str(process.pid)], *commands)


def stacks(*arguments):
    done = inspect("stacks", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@every_ghc
@both_ways
def test_every_state(series, way):
    program = hangs(series, way=way)
    with hanging(program, "states", way=way) as process:
        listing, why = attached(process, "hs threads", "hs why")
    lines = [
        line for line in listing.splitlines() if "[runtime]" not in line and "[main]" not in line
    ]
    expected = [
        (
            "shopper",
            rf"waiting in an STM retry, in Main.reserve at Main.hs:\(?{program.line('reserve')}",
        ),
        (
            "sleeper",
            rf"waiting in threadDelay with \S+ s left, in Main.nap at {program.at('nap')}",
        ),
        (
            "listener",
            rf"waiting for I/O on fd 0, .*, in Main.listen at {program.at('listen')}",
        ),
        ("putter", r"waiting to put MVar 0x"),
        ("owner", r"waiting to take MVar 0x"),
        ("borrower", r"waiting on a black hole of thread \d+"),
        ("killer", r"waiting in throwTo for thread \d+"),
        *[("caller", r"in a foreign call on OS thread \d+")] * bool(way),
    ]
    for line, (label, activity) in zip(lines, expected, strict=True):
        assert re.match(rf"[ *] \d+{'' if series == '9.0' else f' .{label}.'}: {activity}", line)
    assert listing.count("[runtime]") == (3 if way else 0)
    assert listing.count("[main]") == 1
    owner = lines[4].split()[0].rstrip(":")
    assert re.search(r"Known: .* STM retry .* read TVar 0x\w+ = 3, TVar 0x\w+ = True\.", why)
    assert re.search(r"Known: .* waits to put MVar 0x\w+, which holds 'x',", why)
    assert re.search(rf"Known: .* for a thunk under evaluation by thread {owner}\b", why)
    assert re.search(rf"Known: .* to deliver an exception to thread {owner}\b", why)
    assert "Inferred" not in why


@every_ghc
@both_levels
@both_ways
def test_deadlock(series, level, way):
    program = hangs(series, level, way)
    with hanging(program, "deadlock", way=way) as process:
        report = stacks("-p", process.pid)
    billing, refunds, auditor = (thread["id"] for thread in report["threads"][-3:])
    cycle, *others = report["findings"]
    assert cycle["text"].startswith("a deadlock, in a cycle")
    assert (sorted(cycle["threads"]), cycle["is_inferred"]) == ([billing, refunds], True)
    waits = {each["threads"][0]: each["text"] for each in others if not each["is_inferred"]}
    assert waits.keys() == {billing, refunds, auditor}
    assert f"Main.transfer at {program.at('transfer')}" in waits[billing]
    assert "waits to read MVar" in waits[auditor]
    assert "Main.audit at" in waits[auditor]
    assert sorted(each["threads"][0] for each in others if each["is_inferred"]) == [
        billing,
        refunds,
    ]


@every_ghc
@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("spin", "is running in Main.probe"),
        ("unsafe", "is in an unsafe foreign call"),
    ],
)
def test_a_thread_that_keeps_the_collector_waiting(series, mode, cause):
    with hanging(hangs(series, "-O1"), mode) as process:
        report = eventually(lambda: stacks("-p", process.pid), lambda found: found["findings"])
    known, inferred = report["findings"]
    assert cause in known["text"]
    assert (known["is_inferred"], inferred["is_inferred"]) == (False, True)
    (thread,) = (each for each in report["threads"] if each["id"] in known["threads"])
    assert (thread["state"], thread["capability"]) == ("running", 1)
    assert thread["os_thread"]


def test_nothing_found():
    *_, why = debug(haskell("shop"), "break prüfe", "run +RTS -V0", "hs why")
    assert why.startswith("Nothing found")


def test_selecting_a_thread():
    program = hangs()
    with hanging(program, "states") as process:
        ids = {each["label"]: each["id"] for each in stacks("-p", process.pid)["threads"]}
        start, outputs = session(
            ["-p", str(process.pid)],
            *("info registers rip rbp", f"hs thread {ids['sleeper']}", "bt", "hs bt", "next"),
            *(f"hs thread {ids['caller']} hs bt", "hs thread", "hs thread apply all hs bt"),
            *("hs thread none", "info registers rip rbp", "hs thread 999"),
        )
    before, _, native, fast, refusal, other, current, everyone, _, after, absent = outputs
    assert "the Haskell stacks are under `hs threads`" in start
    assert ("Main.nap", program.at("nap")) in fast_frames(fast)
    assert frames(native)[-1].name == "<start of thread>"
    assert frames(native)[-1 - len(fast_frames(fast)) : -1] == fast_frames(fast)
    assert "is not running" in refusal
    assert ("stay", program.at("stay")) in fast_frames(other)
    assert '"sleeper"' in current
    assert everyone.count("Haskell thread ") == len(ids)
    assert "Main.reserve" in everyone
    assert before == after
    assert absent == 'No Haskell thread "999"; `hs threads` lists them.'


def test_values_in_a_parked_threads_frames():
    with hanging(hangs(level="-O1"), "idle", 3) as process:
        last = stacks("-p", process.pid)["threads"][-1]["id"]
        _, variables = attached(process, f"hs thread {last}", "info locals")
    assert re.fullmatch(r"local1 = (3|<raw 3>)", variables)


def test_grouping():
    program = hangs()
    with hanging(program, "idle", 10000) as process:
        grouped, full, why = attached(process, "hs threads -group", "hs threads", "hs why")
        text = inspect("stacks", "-p", process.pid).stdout
    assert len(grouped.splitlines()) == 5
    assert re.search(
        rf"\d+-\d+ \(10,000 threads\): waiting to read MVar .*{program.at('idle')}", grouped
    )
    assert len(full.splitlines()) == 10004
    assert "and 9,996 more wait to read MVar" in why
    assert len(text.splitlines()) < 120
    assert "The process was paused for" in text


@every_ghc
def test_a_busy_program_is_listed_whole_and_left_unharmed(series):
    with running(hangs(series, "-O1"), "busy", "6", "+RTS", "-N2", "-A64k") as process:
        live = LiveProcess(process.pid, print)
        runtime = HaskellRuntime(live.program(), pytest.fail)
        collecting = 0
        for _ in range(300):
            time.sleep(0.001)
            with live.paused() as held:
                memory = live.memory()
                threads = runtime.threads.read(memory, held.registers, Surroundings())
                own = [thread for thread in threads.all if not thread.is_helper]
                assert (len(own), threads.problems) == (7, [])
                assert [thread.trace().problems for thread in own] == [[]] * 7
                collecting += bool(memory.word(runtime.program.symbol("pending_sync")))
        output, _ = process.communicate("\n", timeout=120)
    assert int(output) == sum(len(str(k)) for n in range(1, 7) for k in range(1, 3000 * n + 1))
    assert collecting > 10


@every_ghc
def test_in_the_middle_of_a_collection(series):
    program = hangs(series, way="")
    stops = [
        c
        for at in ("evacuate", "scavenge_stack", "traverseWeakPtrList")
        for c in (f"tbreak {at}", "continue", "hs threads -group")
    ]
    outputs = debug(
        program,
        f"tbreak {program.at('idle')}",
        "run idle 50 +RTS -A16k",
        "tbreak GarbageCollect",
        "continue",
        "hs threads -group",
        *stops,
    )
    before, *during = (re.sub(r"0x\w+", "", output) for output in outputs[4::3])
    assert "Main.idle" in before
    assert during == [before] * 3


def test_the_process_survives_the_tools_death():
    with hanging(hangs(), "idle", 50000) as process:
        with subprocess.Popen(
            inspect_command("stacks", "-p", process.pid), stdout=subprocess.DEVNULL
        ) as tool:
            while tool.poll() is None and state(process) != "t":
                pass
            tool.kill()
        assert eventually(lambda: state(process), lambda letter: letter in "SR") in "SR"
        assert tool.returncode == -signal.SIGKILL


def state(process):
    with open(f"/proc/{process.pid}/stat") as file:
        return file.read().rpartition(") ")[2][0]


@pytest.fixture(scope="module", params=["gcore", "kernel"])
def core(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    if request.param == "kernel":
        with open("/proc/sys/kernel/core_pattern") as pattern:
            if not re.fullmatch(r"[^|/]+\n", pattern.read()):
                pytest.skip("this kernel does not write cores to the working directory")
    command = [hangs().binary, "deadlock", "1", "+RTS", "-N2"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, env={**os.environ, "MALLOC_ARENA_MAX": "1"}
    ) as process:
        try:
            process.stdout.readline()
            if request.param == "gcore":
                attached(process, f"gcore {folder}/core")
            else:
                hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
                resource.prlimit(process.pid, resource.RLIMIT_CORE, (hard, hard))
                process.send_signal(signal.SIGABRT)
                process.wait()
        finally:
            process.kill()
    (path,) = folder.iterdir()
    yield path
    path.unlink()


def test_cores(core):
    program = hangs()
    report = stacks(program.binary, core)
    # The kernel's core comes of a SIGABRT, which is explained first.
    findings = [each for each in report["findings"] if "was sent SIGABRT" not in each["text"]]
    assert findings[0]["text"].startswith("a deadlock")
    billing = next(each for each in report["threads"] if each["label"] == "billing")
    assert ("Main.transfer", program.line("transfer")) in [
        (f["name"], f["line"]) for f in billing["frames"]
    ]
    why, _, trace, full = debug(
        [str(program.binary), str(core)], "hs why", f"hs thread {billing['id']}", "bt", "bt full"
    )
    assert "Inferred: " + findings[0]["text"] in why.splitlines()[:2]
    assert ("Main.transfer", program.at("transfer")) in frames(trace)
    assert re.search(r"held = <thunk Main.transfer \S+ 1000>", full)


def test_bad_cores(core, tmp_path):
    other = inspect("stacks", haskell("shop").binary, core)
    assert (other.returncode, other.stderr) == (
        1,
        f"fun-inspect: {core} is not a core of {haskell('shop').binary}\n",
    )
    cut = tmp_path / "cut"
    with open(core, "rb") as file:
        cut.write_bytes(file.read(1 << 20))
    done = inspect("stacks", hangs().binary, cut)
    assert done.returncode == 1
    assert re.fullmatch(rf"fun-inspect: {cut} is truncated: .*\n", done.stderr)


def test_a_damaged_thread_list_keeps_what_was_read():
    program = hangs(way="")
    *_, listing = debug(
        program,
        *(f"break {program.at('idle')}", "ignore 1 4", "run idle 9"),
        "set *(long *) (*(long *) ($r13 + 872) + 16) = 0x4200000008",
        "hs threads",
    )
    assert re.search(r"^\* \d+: running", listing, re.M)
    assert listing.endswith(
        "The list is incomplete: the list of threads is damaged at 0x4200000008."
    )


def test_bad_processes():
    with hanging(hangs(), "idle") as process:
        command = " ".join(map(repr, inspect_command("stacks", "-p", process.pid)))
        (refused,) = attached(process, f"shell env -u PYTHONHOME {command}")
    assert re.match(r"fun-inspect: .*trac", refused)
    for arguments, message in [
        (("-p", process.pid), f"there is no process {process.pid}"),
        (("-p", os.getpid()), "that program was not built by a supported compiler"),
        ((), "give either -p PID, or BINARY and CORE"),
        ((hangs().binary, hangs().binary), f"{hangs().binary} is not a core dump"),
    ]:
        done = inspect("stacks", *arguments)
        assert (done.returncode, done.stderr) == (1, f"fun-inspect: {message}\n")


def test_stacks_of_a_standard_ml_program():
    with running(sml("queens"), "spin") as process:
        report = eventually(lambda: stacks("-p", process.pid), lambda found: "fib" in str(found))
    (thread,) = report["os_threads"]
    assert {"fib", "spin", "descend"} <= {frame["name"] for frame in thread["frames"]}
    assert report["threads"] == report["findings"] == []

"""`hs force`: the text is the program's own `show`, and the program is left as it was."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.building import haskell, run, with_variables
from tests.support.debugging import LOAD, debug, environment, eventually, gdb_program, running
from tests.support.matrix import both_levels, every_ghc, flags

pytestmark = pytest.mark.gdb

UNLIMITED = "set print elements unlimited"
# It prints a digest of every page that the process can write, and of its registers.
DIGEST = (
    "python import hashlib, re; pid = gdb.selected_inferior().pid; "
    "rows = re.findall(r'(\\w+)-(\\w+) rw', open(f'/proc/{pid}/maps').read()); "
    "read = lambda a, b: bytes(gdb.selected_inferior().read_memory(a, b - a)); "
    "print(hashlib.sha1(b''.join(read(int(a, 16), int(b, 16)) for a, b in rows) "
    "+ gdb.execute('info registers', to_string=True).encode()).hexdigest())"
)


def program(series="9.6", *more):
    return haskell("forcing", series, flags(*more))


def shown(built):
    return re.findall(r"(?m)^show (.*)", run([built.binary, "values"]))


def troubles(built, *settings, count=5):
    each = ["hs force arg1", "continue"] * count
    start = [f"cd {built.folder}", *settings, "break peek", "run troubles"]
    outputs = debug(built, *start, *each)[len(start) :]
    return outputs[::2], outputs[-1]


@pytest.mark.parametrize(
    ("series", "way", "options"),
    [
        *((series, level, "") for series in ("9.0", "9.6", "9.10") for level in ("-O0", "-O1")),
        *((series, "-threaded", "+RTS -N2") for series in ("9.0", "9.6", "9.10")),
        ("9.6", "-threaded", "+RTS -xn"),
        ("9.0", "-dynamic", ""),
    ],
)
def test_the_text_is_that_of_show_and_memory_is_unchanged(series, way, options):
    built = program(series, way)
    expected = shown(built)
    each = [DIGEST, "hs force arg1", DIGEST, "continue"] * len(expected)
    outputs = debug(built, UNLIMITED, "break peek", f"run values {options} >/dev/null", *each)[3:]
    assert outputs[1::4] == expected
    assert outputs[0::4] == outputs[2::4]
    assert len(set(outputs[0::4])) == len(expected) == 7


@every_ghc
def test_on_a_core_and_an_attached_process(series, tmp_path):
    built = program(series, "-threaded")
    with running(built, "service") as process:
        go = f"shell echo > /proc/{process.pid}/fd/0"
        *_, lazy, forced, _, _ = debug(
            ["-p", str(process.pid)],
            *("break peek", go, "continue", "print arg1", "hs force arg1"),
            *(f"gcore {tmp_path}/core", "detach"),
        )
        lines = process.stdout.read().splitlines()
    assert "<thunk" in lazy
    assert [f"show {each}" for each in shown(built)] == lines
    assert f"show {forced}" == lines[0]
    assert debug([built.binary, tmp_path / "core"], "hs force arg1.customer") == ['"ann3"']


@every_ghc
@both_levels
def test_a_part_that_fails_says_why_and_the_rest_is_shown(series, level):
    built = program(series, level)
    settings = "set print elements 5", "set hs force-seconds 1", "set hs force-memory 64"
    (endless, throwing, looping, waiting, changing), end = troubles(built, *settings)
    assert endless == "[3,4,5,6,7,...]"
    assert re.fullmatch(
        r'\[3,<thunk that throws ErrorCall: "bad 3">,<thunk that throws ArithException: '
        r'DivideByZero>,<thunk that throws Refusal: Refused 3 "shut">,4\]',
        throwing,
    )
    limit = r"<thunk that (needs more than \d+ MiB|runs for more than [\d.]+ s)>"
    assert re.fullmatch(rf"\({limit},4,<thunk that depends on itself>,{limit},5\)", looping)
    assert waiting == "(<thunk that would wait for another thread>,<thunk that would do I/O>,4)"
    assert not (built.folder / "harm").exists()
    assert (changing, end.splitlines()[0]) == ("4", "3")


def test_the_setting_reaches_printing_and_conditions():
    built = with_variables("expressions")
    *_, stop, arguments, listed, _, lazy, unwrapped = debug(
        built,
        *("break charge if amount == 20", "set hs force on", "run >/dev/null", "info args"),
        *("info breakpoints", "set hs force off", "print amount", "info breakpoints"),
    )
    assert "Error" not in stop
    assert arguments.splitlines() == ["amount = 20", "tip = Just 2"]
    assert "hit 1 time" in listed
    assert "<thunk" in lazy
    assert "only if amount == 20" in unwrapped


@every_ghc
def test_an_exception_that_is_still_a_thunk(series):
    built = program(series)
    _, _, forced = debug(built, "hs catch", "run raise", "hs force $hs_exception")
    *_, stop = debug(built, "set hs force on", "hs catch Refused", "run raise")
    assert forced == 'SomeException (Refused 3 "3")'
    assert 'raises Refusal: Refused 3 "3"' in stop


def test_a_collection_is_refused_in_one_line():
    *_, refusal = debug(
        program(),
        *("break peek", "run values +RTS -A8k >/dev/null", "set $held = (long) arg1", "delete"),
        *("break GarbageCollect", "continue", "hs force $held"),
    )
    assert refusal.count("thunks cannot be evaluated: the collector is at work") == 1


def children_of(pid):
    return run(["sh", "-c", f"pgrep -P {pid} || true"]).split()


def processor_ticks(pids):
    """The time that some processes have spent in their own code."""
    statuses = (Path(f"/proc/{pid}/stat").read_text() for pid in pids)
    return sum(int(status.rpartition(") ")[2].split()[11]) for status in statuses)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_helper_ends_with_ctrl_c_or_with_gdb(ending):
    commands = ["set hs force-seconds 200", "break peek", "ignore 1 2", "run troubles"]
    commands += ["echo started\\n", "hs force arg1.4", "echo after\\n", "hs force arg1.2"]
    arguments = [gdb_program(), "-nx", "-q", "-batch", "-iex", LOAD, program("9.6", "-O1").binary]
    arguments += [word for each in commands for word in ("-ex", each)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(arguments, env=environment(), **streams) as gdb:
        try:
            assert "started\n" in iter(gdb.stdout.readline, "")
            children = eventually(lambda: children_of(gdb.pid), lambda found: len(found) == 2)
            assert len(children) == 2
            spinning = processor_ticks(children) + 10  # Only the endless thunk takes so long.
            assert eventually(lambda: processor_ticks(children) >= spinning, bool)
            gdb.send_signal(ending)
            rest = gdb.stdout.read()
        finally:
            gdb.kill()
    assert ending == signal.SIGKILL or rest.endswith("after\n4\n"), rest

    def living():
        states = (run(["sh", "-c", f"ps -o stat= -p {each} || true"]) for each in children)
        return [each for each in states if each and not each.startswith("Z")]

    assert eventually(living, lambda found: not found) == []

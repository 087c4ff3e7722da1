"""Printing, forcing, catching, threads, the heap and the profiler, all on a debug build."""

import json
import re
import subprocess

import pytest

from tests.support.building import haskell, with_variables
from tests.support.debugging import debug, eventually, frames, inspect, running
from tests.support.heaps import dump, heap, objects, resting
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb
PROBES_OWN = re.compile(r"stg_fun_|<code of |__wrap_|PRIM")


def tools(series="9.6"):
    return with_variables("debug_tools", series, "-O0 -threaded")


def values(built):
    """What each command prints at the line that has the closures."""
    return {
        "hs print limit": "10",
        "hs print greeting": '<thunk "hello">',
        "hs print table": f"<thunk Main.table {built.at('table')}>",
        "hs print double": f"<function Main.double {built.at('double')}>",
        "print label": '<thunk "total">',
        "print pair": f'(<thunk "left">,<thunk Main.inspect.pair {built.at("pair")}>)',
        "print boxed": "Boxed (Square 7)",
        "hs print -captured scale": f"<function Main.inspect.scale {built.at('scale')} 7>",
        "hs print -captured later": f"<thunk Main.inspect.later {built.at('later')} 7>",
        "hs force later": "17",
        "hs force pair": '("left",21)',
        "hs force table": "[10,20,30]",
        "hs force broken": '<thunk that throws ErrorCall: "Prelude.head: empty list">',
        "hs force spent": "<collected>",
        "print doubled": f"<thunk Main.inspect.doubled {built.at('doubled')}>",
    }


@every_ghc
def test_values_are_printed_and_forced_live_and_from_a_core(series, tmp_path):
    built = tools(series)
    expected, core = values(built), tmp_path / "core"
    start = f"break {built.at('ready')}", "run values +RTS -N2", f"gcore {core}"
    *live, end = debug(built, *start, *expected, "continue")[len(start) :]
    for outputs in (live, debug([built.binary, core], *expected)):
        assert [re.sub(r"^\$\d+ = ", "", text) for text in outputs] == list(expected.values())
    assert '(119,14,"total",("left",21)' in end and "exited normally" in end


@every_ghc
def test_an_exception_is_raised_by_its_expression(series):
    built = tools(series)
    raises = {
        "head": ("ErrorCall", "Main.firstPaid", "head (filter (> 100) orders)"),
        "lookup": ("ErrorCall", "Main.price.cost", "prices Map.! item"),
        "refuse": ("Refusal: Refusal 7", "Main.spend", "(throwIO (Refusal amount))"),
    }
    commands = [command for mode in raises for command in (f"run {mode}", "bt")]
    _, *outputs = debug(built, "hs catch -uncaught", *commands, "run handled")
    source = (built.folder / "Main.hs").read_text().splitlines()
    for number, (mode, (exception, name, expression)) in enumerate(raises.items()):
        stop, trace = outputs[2 * number : 2 * number + 2]
        assert f"raises {exception}" in stop and "tail call leaves" not in stop
        nearest = rf"nearest frame of the program's: #(\d+) {name} at Main.hs:(\d+):(\d+)-(\d+)"
        level, line, first, last = map(int, re.search(nearest, stop).groups())
        assert source[line - 1][first - 1 : last] == expression
        assert frames(trace)[level].place == built.at(mode)
    assert "exited normally" in outputs[-1]


def test_paths_have_frames_and_variables_and_nothing_of_the_probes():
    built = tools()
    commands = "hs retainers later", "hs size later", "hs retainers action"
    outputs = debug(built, f"break {built.at('ready')}", "run values", *commands)[2:]
    later, size, action = (" ".join(output.split()) for output in outputs)
    assert re.match(
        rf"Held by: thread \d+ > the frame of Main.inspect at {built.at('ready')}", later
    )
    assert f", variable later > thunk Main.inspect.later at {built.at('later')}" in later
    assert "in 1 objects" in size  # Its node has the other variables.
    assert ", variable action > partial application" in action
    assert not PROBES_OWN.search(later + action)


@pytest.mark.parametrize("mode", ["thunks", "zoo"])
def test_the_heap_is_that_of_a_plain_build(mode):
    built, reports = with_variables("leaks"), []
    for program in (built, haskell("leaks")):
        with resting(program, mode, "+RTS", "-T") as (process, live):
            reports.append((heap("-p", process.pid), live))
    (probed, live), (plain, _) = reports
    assert not probed["problems"] and not plain["probe_bytes"]
    # The rest is small dead data, which nodes keep for the debugger to show.
    assert 0.8 * live < probed["live_bytes"] + probed["probe_bytes"] <= 1.001 * live
    for name in ("Main.Kept", "Main.Session", "runtime's queue entry or record"):
        assert objects(probed, name) == objects(plain, name)
    assert [found["kind"] for found in probed["findings"]] == [
        found["kind"] for found in plain["findings"]
    ]
    path = probed["findings"][0]["path"]
    assert path[1].startswith("the frame of Main.main at") and not PROBES_OWN.search(str(path))
    if mode == "thunks":
        assert f"Main.count {built.at('lazy')}" in probed["findings"][0]["text"]


def hangs():
    return with_variables("hangs", flags="-O0 -threaded")


def stacks(*arguments):
    done = inspect("stacks", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def findings(report):
    return " ".join(finding["text"] for finding in report["findings"])


def test_a_deadlock_names_its_holders_and_its_locks(tmp_path):
    built = hangs()
    with running(built, "deadlock", "1") as process:
        live = eventually(lambda: findings(stacks("-p", process.pid)), lambda text: "cycle" in text)
        core = dump(process, tmp_path / "core")
    for text in (live, findings(stacks(built.binary, core))):
        assert re.search(
            r'"billing" waits for MVar \w+ \(bob\), held by thread \d+ "refunds"', text
        )
        assert re.search(
            r'"refunds" waits for MVar \w+ \(alice\), held by thread \d+ "billing"', text
        )
        assert '"auditor" holds' not in text and f"in Main.audit at {built.at('audit')}" in text


def test_a_recorded_thunk_is_a_note_and_no_inference():
    with running(hangs(), "states", "1") as process:
        report = stacks("-p", process.pid)
    by_label = {thread["label"]: thread["frames"] for thread in report["threads"]}
    first = by_label["owner"][0]
    assert (first["name"], first["note"], first["inferred_from"]) == (
        "Main.states.shared",
        "thunk",
        None,
    )
    assert re.search(r'for a thunk under evaluation by thread \d+ "owner"', findings(report))
    assert not PROBES_OWN.search(json.dumps(report["threads"]))


def test_an_unsafe_call_is_known_and_placed_by_its_mark():
    with running(hangs(), "unsafe", "1", "+RTS", "-N2") as process:
        text = eventually(lambda: findings(stacks("-p", process.pid)), bool)
    assert '"obstacle" is in an unsafe foreign call in Main.main at Main.hs:' in text


def test_a_profile_finds_a_known_split(tmp_path):
    built, folded = with_variables("profile_split"), tmp_path / "folded"
    done = inspect("profile", "-r", 400, "--folded", folded, "--", built.binary, 2000, 0)
    assert done.returncode == 0, done.stderr
    rows = [line.rpartition(" ") for line in folded.read_text().splitlines()]
    heavy, light = (
        sum(int(count) for stack, _, count in rows if f";{name};" in stack)
        for name in ("Main.heavy", "Main.light")
    )
    assert heavy / (heavy + light) == pytest.approx(0.7, abs=0.1)
    assert not PROBES_OWN.search(folded.read_text() + done.stderr)


def test_addr2line_names_every_byte_of_a_procedure():
    built = tools()
    listing = subprocess.run(["nm", "-S", built.binary], capture_output=True, text=True).stdout
    start, size = re.search(r"(?m)^(\w+) (\w+) . Main_double_info$", listing).groups()
    addresses = [hex(int(start, 16) + offset) for offset in range(int(size, 16))]
    answers = inspect("addr2line", "-f", "-s", "-p", "-e", built.binary, *addresses).stdout
    assert set(answers.splitlines()) == {f"Main.double at {built.at('double')}"}

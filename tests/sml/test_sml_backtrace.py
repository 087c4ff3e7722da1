"""Backtraces of MLton programs, in real gdb."""

import itertools
import re
import shutil

import pytest

from gdb_ext.sml.rts.layout import State
from tests.support import building
from tests.support.debugging import debug, fast_frames, frames, inspect, names, running, session
from tests.support.sml import EXACT, await_read, marked, run, sml

pytestmark = pytest.mark.gdb

ROW = ["Board.place.try@descend", "Board.place@search"]
SOLVED = [
    *("Board.announce@reporting", "Board.place@solved", *ROW * 3),
    *("Board.place.try@descend", *ROW, "solve@solving"),
]


def stopped_at(built, place, *commands, arguments=()):
    outputs = debug(built, f"break {place}", *run(built, *arguments), *commands)
    return outputs[3:]


@pytest.mark.parametrize("kind", [*EXACT, "count", "c-call", "align-4", "mold"])
def test_frames_under_a_c_call_have_names_lines_and_inlined_functions(kind):
    built = sml("queens", kind)
    native, fast = stopped_at(built, "report", "bt", "sml bt 40")
    assert marked(built, frames(native))[: len(SOLVED)] == SOLVED
    assert names(frames(native))[0] == "report"
    assert "MLton_main" in names(frames(native))
    assert marked(built, fast_frames(fast))[:4] == SOLVED[:4]
    assert "#3 to #4 repeat 2 more times" in fast


def test_exception_history_gives_functions_without_branches():
    built = sml("queens", "history")
    (trace,) = stopped_at(built, "report", "bt 4")
    expected = ["Board.announce@announce", "Board.place@place", "Board.place.try@try"]
    assert marked(built, frames(trace)) == expected


def test_without_flags_frames_go_by_symbols_and_one_hint_names_the_flags():
    built = sml("queens", "plain")
    start, outputs = session(built, "break report", *run(built, "deep", 3), "bt", "run deep 1")
    assert names(frames(outputs[3]))[:5] == ["report", *["descend"] * 4]
    assert "".join([start, *outputs]).count("-profile time -profile-branch true") == 1
    assert "-profile time -profile-branch true" in inspect("doctor", built.binary).stdout


@pytest.mark.parametrize("kind", EXACT)
def test_up_and_frame_show_the_source(kind):
    built = sml("queens", kind)
    up, selected = stopped_at(built, "report", "up 2", "frame 3")
    assert "Board.place ()" in up and "@solved" in up
    assert "Board.place.try ()" in selected and "@descend" in selected


@pytest.mark.parametrize("kind", [*EXACT, "c-call", "align-4"])
def test_a_callback_shows_both_sml_stacks_around_the_c_frames(kind):
    built = sml("queens", kind)
    for output, read in zip(
        stopped_at(built, "report", "bt", "sml bt", arguments=["callback"]),
        (frames, fast_frames),
        strict=True,
    ):
        wanted = ("report", "answer", "called_back", "call_back", "outward", "MLton_main")
        assert tuple(name for name in names(read(output)) if name in wanted) == wanted
        assert "missing" not in output


@pytest.mark.parametrize("kind", [*EXACT, "c-call"])
def test_frames_in_the_collector_before_and_after_it_moves_the_stack(kind):
    built = sml("queens", kind)
    commands = ["break GC_collect", "continue", "continue", "sml bt", "delete"]
    commands += ["break setGCStateCurrentHeap", "continue", "sml bt"]
    outputs = stopped_at(
        built, "GC_sequenceAllocate", *commands[:1], "delete 1", *commands[1:], arguments=["churn"]
    )
    before, after = (marked(built, fast_frames(outputs[at])) for at in (4, -1))
    assert before == after
    assert before[0].startswith("churn@") and before[-1].startswith("main@")
    assert "missing" not in outputs[-1]


def depths_of_fib(n, depth=1):
    if n < 2:
        return [depth]
    return [depth, *depths_of_fib(n - 1, depth + 1), depth, *depths_of_fib(n - 2, depth + 1), depth]


def traces_of_instructions(built, start, count, arguments):
    loop = (
        f"python for _ in range({count}): "
        "print('@@', gdb.execute('sml bt 99', to_string=True)); "
        "gdb.execute('stepi', to_string=True)"
    )
    _, output = stopped_at(built, start, "delete", loop, arguments=arguments)
    return output.split("@@ ")[1:]


def fib_depth(trace):
    repeats = re.search(r"repeats (\d+) more", trace)
    # Its last act is a tail call to the library's addition.
    own = ("fib", "<SML code>", "Primitive.Exn.mkOverflow.fn")
    shown = [name for name in names(fast_frames(trace)) if name in own]
    return len(shown) + (int(repeats[1]) if repeats else 0)


@pytest.mark.parametrize("kind", [*EXACT, "history", "plain"])
def test_the_stack_is_right_at_every_instruction_of_a_recursion(kind):
    traces = traces_of_instructions(sml("queens", kind), "fib", 400, ["fib", 4])
    assert not any("missing" in trace for trace in traces[:100])
    depths = [depth for depth, _ in itertools.groupby(map(fib_depth, traces))]
    expected = depths_of_fib(4)
    assert depths[: len(expected)] == expected
    assert all("MLton_main" in trace for trace in traces)


@pytest.mark.parametrize("kind", EXACT)
def test_no_instruction_of_a_raise_shows_a_wrong_stack(kind):
    built = sml("queens", kind)
    traces = traces_of_instructions(built, "report", 250, [])
    whole = [marked(built, fast_frames(trace)) for trace in traces if "missing" not in trace]
    whole = [trace for trace in whole if trace]  # Between two chunks, only C code is running.
    assert len(whole) > 100 and all(trace[-1].startswith("main@") for trace in whole)
    assert all("an exception is discarding" in trace for trace in traces if "missing" in trace)
    assert any(trace[0] == "solve@caught" for trace in whole)


@pytest.mark.parametrize("kind", EXACT)
def test_attaching_to_a_busy_process_and_reading_its_core(kind, tmp_path):
    built = sml("queens", kind)
    with running(built, "spin") as process:
        # A stop at the rare instruction that has no name would tell less.
        commands = ["tbreak fib", "continue", "stepi 3", "bt", f"gcore {tmp_path}/core"]
        attached = debug(["-p", str(process.pid)], *commands)[3]
    from_core, fast = debug([built.binary, tmp_path / "core"], "bt", "sml bt")
    assert frames(attached) == frames(from_core)
    outer = itertools.dropwhile("fib".__eq__, names(frames(from_core)))
    assert list(outer)[:4] == ["spin", *["descend"] * 3]
    assert names(fast_frames(fast))[0] == "fib" and "spin" in fast


@pytest.mark.parametrize("kind", ["time", "c-call"])
def test_a_process_that_waits_for_input(kind):
    built = sml("queens", kind)
    with running(built, "wait") as process:
        await_read(process)
        (trace,) = debug(["-p", str(process.pid)], "bt")
    assert "Posix_IO_readChar8" in trace or "read" in " ".join(names(frames(trace))[:4])
    assert marked(built, frames(trace)).count("descend@deeper") == 3


def test_frames_beneath_a_signal_handler():
    built = sml("queens")
    commands = ["delete", "stepi 3", "break GC_handleSigProf", "signal SIGPROF", "bt"]
    trace = stopped_at(built, "fib", *commands, arguments=["fib", 3])[-1]
    assert "<signal handler called>" in trace
    assert marked(built, frames(trace.partition("called>")[2]))[:2] == ["fib@fib", "main@fibbing"]


@pytest.mark.parametrize("kind", EXACT)
def test_a_deep_stack_is_folded(kind):
    built = sml("queens", kind)
    fast, native = stopped_at(built, "report", "sml bt", "bt 5", arguments=["deep", 300_000])
    assert "#2 repeats 299,999 more times" in fast
    assert marked(built, frames(native))[-1] == "descend@deeper"


def test_a_build_that_hides_its_stack_top_says_so():
    built = sml("queens", "c-call")
    start, outputs = session(built, "break report", *run(built), "finish", "stepi 3", "sml bt")
    assert "only under a call to C" in start
    assert "Some frames are missing" in outputs[-1] and "-profile time" in outputs[-1]
    assert marked(built, fast_frames(outputs[-1])) == []


def test_a_damaged_frame_ends_the_trace_with_its_reason():
    built = sml("queens")
    top = f"*(long *)((char *)&gcState + {State.STACK_TOP})"
    damage = "python gdb.execute('frame 3'); gdb.execute('set var *(long *)($rbp - 8) = 0x1234')"
    _, _, trace = stopped_at(
        built, "report", f"print {top}", damage, "sml bt", arguments=["deep", 9]
    )
    assert names(fast_frames(trace))[:5] == [
        "report",
        *["descend"] * 3,
        "<SML frames that cannot be read>",
    ]
    assert "a frame ends with 0x1234" in trace and "MLton_main" in trace


def test_a_state_with_another_layout_is_not_read():
    built = sml("queens")
    damage = f"set var *(long *)((char *)&gcState + {State.FRAME_INFOS}) = 8"
    outputs = debug(
        built, "break MLton_init", *run(built), damage, "break report", "continue", "sml bt"
    )
    assert "not that of MLton 20241230" in outputs[-1]
    assert len(marked(built, fast_frames(outputs[-1]))) <= 3


def test_a_binary_of_another_version_gets_a_message_and_no_frames(tmp_path):
    built = sml("queens")
    other = tmp_path / "other"
    size = (1648).to_bytes(8, "little")
    state = building.run(["nm", built.binary]).partition(" B gcState\n")[0][-16:]
    entry = int(state, 16).to_bytes(8, "little")
    other.write_bytes(
        built.binary.read_bytes().replace(entry + size, entry + b"\x40\x06" + bytes(6))
    )
    other.chmod(0o755)
    start, outputs = session(other, "break report", "run", "bt")
    assert "an unknown version of MLton (gcState has 1600 bytes, not 1648)" in start
    assert "Board" not in outputs[2]


def test_a_stripped_binary_says_so_and_a_debug_file_restores_it(tmp_path):
    built = sml("queens")
    shutil.copy(built.binary, tmp_path / "main")
    building.run(["objcopy", "--only-keep-debug", "main", "main.debug"], tmp_path)
    building.run(["strip", "main"], tmp_path)
    assert "stripped" in session(tmp_path / "main").start
    building.run(["objcopy", "--add-gnu-debuglink=main.debug", "main"], tmp_path)
    trace = debug(tmp_path / "main", "break report", "run", "bt 3")[-1]
    assert names(frames(trace)) == ["report", "Board.announce", "Board.place"]
    assert "not found near the binary" in inspect("doctor", tmp_path / "main").stdout


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("time", ["amd64 generator", "3 source files, by `-profile time`", "every instruction"]),
        ("c-time", ["C generator", "function and branch", "with stepping"]),
        ("count", ["`-profile count`", "exact at calls", "with stepping"]),
        ("history", ["exception history", "add `-profile-branch true`", "were not inlined"]),
        ("c-call", ["only under a call to C", "none in SML code"]),
    ],
)
def test_the_doctor_reports_what_the_build_offers(kind, expected):
    report = inspect("doctor", sml("queens", kind).binary).stdout
    assert [text for text in expected if text not in report] == []

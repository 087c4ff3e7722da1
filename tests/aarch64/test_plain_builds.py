"""Programs built without fun-ghc, against their x86-64 builds and against what they print.

qemu-user stops only the thread that hits a breakpoint. With `+RTS -V0` or `-I0`, no other thread
then starts a collection while gdb reads the heap.
"""

import os
import re

import pytest

from tests.support import arm
from tests.support.arm import every_arm_ghc
from tests.support.building import Built, haskell, is_emulating, run, toolchain
from tests.support.debugging import debug, fast_frames, frames, inspect, names
from tests.support.matrix import both_levels

pytestmark = [pytest.mark.aarch64, pytest.mark.gdb, pytest.mark.once]

# Addresses, and what only /proc tells, which a remote target lacks.
INCIDENTAL = re.compile(r"0x\w+|OS thread \d+| with \S+ s left| from the file [^\s,]+")
EVERY_KIND = pytest.mark.parametrize(
    ("series", "options", "is_stripped"),
    [
        ("9.6", "-O1", False),
        ("9.6", "-O1 -threaded", True),
        ("9.6", "-O1 -threaded -finfo-table-map", False),
        ("9.10", "-O1", True),
        ("9.10", "-O1 -threaded", False),
        ("9.10", "-O1 -finfo-table-map", True),
    ],
)


def stripped(built, folder):
    tool = "aarch64-linux-gnu-strip" if is_emulating() else "strip"
    run([tool, built.binary, "-o", folder / "main"])
    return Built(folder)


def at_first_output(program, arguments, *commands):
    """What some commands print when the program first writes to its standard output."""
    stop = f"break write if {'$x0' if is_emulating() else '$rdi'} == 1"
    return debug(program, "set breakpoint pending on", stop, f"run {arguments}", *commands)[3:]


def on_both(observe):
    """What a function returns for AArch64, and for x86-64."""
    with arm.emulating():
        emulated = observe()
    return emulated, observe()


def haskell_frames(trace):
    """The C libraries differ, and only the native one has debug data."""
    return [frame for frame in fast_frames(trace) if re.match(r"[A-Z]|<(?!C code)", frame.name)]


@EVERY_KIND
@pytest.mark.parametrize("mode", ["states", "deadlock"])
def test_threads_are_as_on_x86_64(series, options, is_stripped, mode, tmp_path):
    os.mkfifo(tmp_path / "input")

    def observe():
        program = haskell("hangs", series, options)
        listing, why, traces = at_first_output(
            stripped(program, tmp_path) if is_stripped else program,
            f"{mode} 1 +RTS -I0 0<>{tmp_path}/input",
            *("hs threads", "hs why", "hs thread apply all hs bt"),
        )
        # Only a native gdb can try whether the running thread is about to pause.
        why = re.sub(r".*whether it is about to could not be found out.\n", "", why)
        own = [trace for trace in traces.split("\n\n") if "[runtime]" not in trace]
        listing = re.sub(r".*\[runtime\].*\n", "", listing)
        return INCIDENTAL.sub("", listing), INCIDENTAL.sub("", why), list(map(haskell_frames, own))

    emulated, native = on_both(observe)
    assert emulated == native
    listing, why, _ = emulated
    if mode == "states":
        assert '"sleeper": waiting in threadDelay' in listing and "which holds 'x'" in why
        assert ("in Main.nap at Main.hs:" in listing) == ("table-map" in options)
    else:
        assert why.startswith("Inferred: a deadlock, in a cycle")


@pytest.mark.usefixtures("emulated")
def test_a_program_that_is_linked_dynamically():
    program = haskell("hangs", "9.6", "-O1 -dynamic -fPIE -pie")
    # The program names its libraries by paths that are already within the sysroot.
    runtime = next((toolchain("ghc-9.6").parent / "root/usr/lib/ghc").rglob("libHSrts-*.so"))
    search = f"set solib-search-path {runtime.parent}"
    _, why, census = at_first_output(program, "deadlock 1 +RTS -I0", search, "hs why", "hs heap")
    assert why.count("waits to take MVar") == 2 and '"auditor" waits to read MVar' in why
    assert " is live, in " in census and "damaged" not in census


@pytest.mark.parametrize(("series", "way"), [("9.6", ""), ("9.10", "-threaded")])
@pytest.mark.usefixtures("emulated")
def test_the_live_bytes_are_the_runtimes_own_count(series, way, tmp_path):
    program = haskell("leaks", series, f"-O1 {way} -finfo-table-map")
    program = program if way else stripped(program, tmp_path)
    printed, report = at_first_output(program, "zoo +RTS -T -I0", "x/s $x1", "hs heap")
    counted = int(re.search(r'"(\d+)', printed)[1])
    assert f"{counted / 1e6:.1f} MB is live" in report and "damaged" not in report
    assert re.search(r" 8,000 +Main\.Kept$", report, re.M)
    assert re.search(r" 200,000 +Main\.Session$", report, re.M)
    assert not way or "code makes Data.Map.Internal.Bin in Main." in " ".join(report.split())


@every_arm_ghc
@both_levels
def test_values_are_as_on_x86_64(series, level):
    def observe():
        program = haskell("values", series, f"{level} -finfo-table-map")
        look = ["hs print $x23" if is_emulating() else "hs print $r14", "continue"]
        entries = re.findall(r"Main_(?:zdw)?inspect1?_info", run(["nm", program.binary]))
        outputs = debug(
            program,
            f"break *{min(entries, key=lambda name: ('zdw' not in name, name))}",
            "run unshowable +RTS -V0",
            *look * 9,
        )
        return [re.sub(r"0x\w+", "", output) for output in outputs[2::2]]

    emulated, native = on_both(observe)
    assert emulated == native
    assert "größe 日本" in emulated[0] and "1 : 2 : <thunk Main." in emulated[1]


@every_arm_ghc
@pytest.mark.parametrize("mode", ["safe", "unsafe", "callback"])
def test_c_code_without_unwind_rows_keeps_its_haskell_callers(series, mode):
    rowless = "-optc-fno-asynchronous-unwind-tables -optc-fno-unwind-tables -optc-O2 -optc-g0"

    def observe():
        program = haskell("ffi", series, f"-O1 -finfo-table-map {rowless}")
        native, fast = debug(program, f"run {mode}", "bt", "hs bt")[1:]
        assert names(frames(native))[:4] == names(fast_frames(fast))[:4]
        return haskell_frames(fast)

    emulated, native = on_both(observe)
    assert emulated == native
    assert "Main.main" in names(emulated)


@pytest.mark.parametrize(("series", "options"), [("9.6", "-O0"), ("9.10", "-O1 -finfo-table-map")])
def test_exceptions_are_read_from_their_code_as_on_x86_64(series, options):
    modes = "error", "computed", "throwIO", "throw", "pattern", "divide", "head"

    def observe():
        runs = (f"run {mode} +RTS -V0" for mode in modes)
        outputs = debug(haskell("raising", series, options), "hs catch", *runs)
        return re.findall(r" raises (.*)", "\n".join(outputs))

    emulated, native = on_both(observe)
    assert len(emulated) == len(modes) and emulated[0] == 'ErrorCall: "too big"'
    assert emulated == native


@pytest.mark.usefixtures("emulated")
def test_a_breakpoint_is_past_the_checks_and_the_cache_follows_moved_code(tmp_path):
    def observe(options, cache):
        commands = "break Shop.Cart.f1", "run", "x/i $pc - 4", "bt"
        program = haskell("shop", "9.6", f"-O0 -finfo-table-map {options}")
        placed, _, before, trace = debug(program, *commands, XDG_CACHE_HOME=tmp_path / cache)
        assert re.search(r"\tb\.(cc|hi)\t", before) and frames(trace)[0].name == "Shop.Cart.f1"
        return placed, trace.partition("hs_main")[0]

    moved = "-optl-Wl,-Ttext=0x612000"
    assert observe("", "warm") != observe(moved, "warm") == observe(moved, "cold")


@pytest.mark.usefixtures("emulated")
def test_the_doctor_does_not_advise_a_flag_that_does_nothing(tmp_path):
    plain = haskell("hangs", "9.6", "-O1")
    mapped = haskell("hangs", "9.10", "-O1 -finfo-table-map")
    for program in (plain, mapped, stripped(plain, tmp_path)):
        advice = "\n".join(re.findall(r"-> .*", inspect("doctor", program.binary).stdout))
        assert "-g" not in advice.replace("fun-ghc", "")
        assert ("-finfo-table-map" in advice) == (program is not mapped)
        assert ("fun-ghc" in advice) == (program in (plain, mapped))


@pytest.mark.usefixtures("emulated")
def test_pandoc_as_its_authors_release_it(tmp_path):
    """It is static, stripped, linked with musl, and compiled by LLVM."""
    (tmp_path / "input.md").write_text("# Heading\n\nSome *text*.\n\n" * 300)
    options = f"+RTS -V0 -G1 -A1m -S{tmp_path}/collections"
    *_, collecting, traces, listing, census, _, _, _, writing = debug(
        toolchain("arm64-pandoc-3.12.1"),
        *("break GarbageCollect", "ignore 1 2", f"run {tmp_path}/input.md {options}"),
        *("bt", "thread apply all bt", "hs threads", "hs heap"),
        *("delete", "catch syscall write writev", "continue", "hs bt"),
    )
    shown = names(frames(collecting))
    assert shown[:4] == ["GarbageCollect", "scheduleDoGC", "schedule", "scheduleWaitThread"]
    assert "paused for a collection" in shown[4] and "<catch>" in shown
    assert traces.count("its Haskell caller is inferred") == 2 and "unreadable" not in traces
    assert listing.count("[runtime]: in a foreign call on OS thread") == 2
    assert "[main]: ready to run" in listing
    assert "Text.Pandoc." in census and "damaged" not in census
    assert "<catch>" in writing and "missing" not in writing

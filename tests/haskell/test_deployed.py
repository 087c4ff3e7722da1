"""Programs as they are deployed: stripped, from other linkers, and with libraries built with -g."""

import http.server
import json
import re
import shutil
import signal
import subprocess
import threading

import pytest

from gdb_ext.binary.elf import Elf
from tests.haskell.test_builds import STACK, check_shop, marked, script
from tests.support.building import Built, build, haskell, run, toolchain
from tests.support.debugging import (
    debug,
    eventually,
    fast_frames,
    frames,
    gdb_program,
    inspect,
    names,
    running,
)
from tests.support.heaps import dump, heap, state_of
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb


def stripped(built, folder):
    run(["strip", "--remove-section=.comment", built.binary, "-o", folder / "main"])
    return Built(folder)


def threads_of(*target):
    done = inspect("stacks", "--json", *target)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def states(report):
    return [(each["id"], each["state"], each["is_main"]) for each in report["threads"]]


@pytest.mark.parametrize(
    ("series", "flags"),
    [
        ("8.10", "-O1"),
        ("9.0", "-O1 -threaded"),
        ("9.0", "-O1 -dynamic -fPIE -pie"),
        ("9.6", "-O1 -threaded"),
        ("9.10", "-O1"),
    ],
)
def test_without_symbols_the_threads_and_the_heap_are_the_same(series, flags, tmp_path):
    built = haskell("hangs", series, flags)
    bare = stripped(built, tmp_path)
    with running(bare, "deadlock", "1", "+RTS", "-V0") as process:
        eventually(lambda: state_of(process), lambda state: state == "S")
        process.send_signal(signal.SIGSTOP)  # Or its main thread may wake between our two looks.
        eventually(lambda: state_of(process), lambda state: state == "T")
        live, core = threads_of("-p", process.pid), dump(process, tmp_path / "core")
    expected = threads_of(built.binary, core)
    assert len(expected["threads"]) > 2
    assert states(live) == states(threads_of(bare.binary, core)) == states(expected)
    listing, why = debug([bare.binary, core], "hs threads", "hs why")
    assert "waiting to take MVar" in listing and "wait" in why
    assert heap(bare.binary, core)["live_bytes"] == heap(built.binary, core)["live_bytes"]


def test_shellcheck_as_debian_ships_it(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([shutil.which("shellcheck"), "-"], **pipes) as process:
        try:
            report = eventually(
                lambda: inspect("stacks", "-p", process.pid).stdout, lambda text: "fd 0" in text
            )
            census = heap("-p", process.pid)["census"]
        finally:
            process.kill()
    assert "[main]: waiting for I/O on fd 0, to read from a pipe" in report
    assert any("Handle__" in row["name"] for row in census)


@pytest.mark.parametrize("series", ["9.6", "9.10"])
def test_an_info_table_map_names_the_frames_of_a_stripped_program(series, tmp_path):
    built = haskell("hangs", series, "-O1 -threaded -finfo-table-map")
    with running(stripped(built, tmp_path), "deadlock", "1") as process:
        report = threads_of("-p", process.pid)
        (trace,) = debug(["-p", str(process.pid)], "hs thread apply all bt")
    found = {(f["name"], f["line"]) for each in report["threads"] for f in each["frames"]}
    head = built.line("audit") - 1  # GHC has merged the first statement with it.
    assert ("Main.audit", head) in found
    assert ("Main.audit", f"Main.hs:{head}") in frames(trace)


def test_and_its_profile(tmp_path):
    built = haskell("profile_split", "9.6", "-O1 -finfo-table-map")
    summary = inspect("profile", "--", stripped(built, tmp_path).binary, 700, 0).stderr
    assert re.search(r"\d%  Main\.heavy$", summary, re.M)


def test_a_debug_file_from_debuginfod(tmp_path):
    built = haskell("shop", "9.6")
    run(["objcopy", "--only-keep-debug", built.binary, tmp_path / "debuginfo"])
    wanted = f"/buildid/{Elf(str(built.binary)).build_id()}/debuginfo"

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(tmp_path / ("debuginfo" if path == wanted else "nothing"))

    bare, address = (
        stripped(built, tmp_path),
        Elf(str(built.binary)).symbol("ShopziCart_f1_info")[0],
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": tmp_path / "cache",
            "no_proxy": "127.0.0.1",
        }
        answer = inspect("addr2line", "-f", "-e", bare.binary, hex(address), **client).stdout
        target = ["-iex", "set debuginfod enabled on", bare.binary]
        trace = debug(target, "break Shop.Cart.f1", "run", "hs bt", **client)[-1]
        server.shutdown()
    assert answer.startswith("Shop.Cart.f1\n") and built.at("f1") in answer
    if "--without-debuginfod" in run([gdb_program(), "--configuration"]):
        pytest.skip("this gdb was built without debuginfod")
    assert marked(built, fast_frames(trace)[:4]) == STACK


def test_mold():
    flags = "-g -threaded -optl-fuse-ld=mold"
    built = haskell("shop", "9.6", flags)
    assert Elf(str(built.binary)).has(".rodata.str")
    assert check_shop(built) == ""
    assert "threaded" in debug(built, "hs info")[0]
    failing = haskell("raising", "9.6", flags)
    plain = haskell("raising", "9.6", "-g -threaded")
    stops = (debug(each, "hs catch", "run")[-1] for each in (failing, plain))
    first, second = (re.findall(r"^.* raises .*", stop, re.M) for stop in stops)
    assert first == second != []


def test_folded_code_is_marked():
    built = haskell("twins", "9.6", "-g -O1 -split-sections -optl-fuse-ld=gold -optl-Wl,--icf=all")
    trace = names(frames(debug(built, "break getpid", "run", "bt")[-1]))
    assert any("Main.debit" in name and "Main.refund" in name for name in trace)
    assert not {"Main.debit", "Main.refund"} & set(trace)


def test_c_code_without_unwind_rows_keeps_its_haskell_callers(tmp_path):
    """That is how musl is built."""
    built = haskell("ffi", "9.6", "-g -optc-g0 -optc-fno-asynchronous-unwind-tables -optc-O2")
    core = tmp_path / "core"
    *_, native, fast, _ = debug(built, "run unsafe", "bt", "hs bt", f"gcore {core}")
    from_core = [each["name"] for each in threads_of(built.binary, core)["os_threads"][0]["frames"]]
    for found in (names(frames(native)), names(fast_frames(fast)), from_core):
        assert [found[0], *found[2:4]] == ["frame_checksum", "Main.checkUnsafe", "Main.verify"]
        assert "its Haskell caller is inferred" in found[1]


def test_a_library_with_debug_data_is_stepped_over_unless_asked_for():
    ghc = toolchain("ghc-9.6")
    library = [ghc, "-v0", "-g", "-this-unit-id", "greet-1.0", "-c", "Greet.hs"]
    commands = script(
        ["env", "-C", "greet-1.0", *library],
        [ghc.with_name(ghc.name.replace("ghc", "ghc-pkg")), "-v0", "init", "db"],
        ["cp", "greet.conf", "db"],
        [ghc.with_name(ghc.name.replace("ghc", "ghc-pkg")), "-v0", "recache", "-f", "db"],
        [ghc, "-v0", "-g", "-package-db=db", "Main.hs", "greet-1.0/Greet.o", "-o", "main"],
    )
    built = build("builds_debug_library", commands)
    start = [f"break {built.at('before')}", "run", "step"]
    assert marks(debug(built, *start)[-1]) == ["after"]
    assert marks(debug(built, "set hs step-libraries on", *start)[-1]) == ["greet"]
    trace = debug(built, "break Greet.greet", "run", "bt")[-1]
    assert frames(trace)[0].place.startswith("Greet.hs:")

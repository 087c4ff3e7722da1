"""Installing, loading, caching, and input that is not as it should be."""

import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.index import cache
from tests.support.building import PROGRAMS, ROOT, build, ghc_command, haskell, run, toolchain
from tests.support.debugging import (
    LOAD,
    debug,
    environment,
    fast_frames,
    frames,
    gdb_program,
    inspect,
    names,
    session,
)

pytestmark = pytest.mark.gdb

POSTDATE = "touch -d '2 seconds'"  # gdb compares a file's times in whole seconds.
KINDS_OF_ENTRY = {".debug", ".index", ".note", ".part", ".units"}
STOP = ("break Shop.Cart.prüfe", "run", "bt")


def assert_good_trace(output):
    found = names(frames(output))
    assert found[0] == "Shop.Cart.prüfe"
    assert found[-3:] == ["Main.main", "hs_main", "main"]


def patched(tmp_path, built, change):
    """A copy of the binary after `change(elf, contents)`."""
    contents = bytearray(built.binary.read_bytes())
    change(Elf(str(built.binary)), contents)
    copy = tmp_path / "main"
    copy.write_bytes(contents)
    copy.chmod(0o755)
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere(origin, tmp_path):
    source, venv = tmp_path / "source", tmp_path / "a venv"
    source.mkdir()
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    shutil.copytree(ROOT / "bin", source / "bin", symlinks=True)
    shutil.copytree(ROOT / "gdb_ext", source / "gdb_ext", ignore=shutil.ignore_patterns("*.pyc"))
    if origin == "wheel":
        run([sys.executable, "-m", "build", "--wheel", source])
        (package,) = source.glob("dist/*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
            run(["git", *command], source)
        package = f"git+file://{source}"
    run([sys.executable, "-m", "venv", "--without-pip", venv])
    run([sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", package])
    shutil.rmtree(source)
    variables = environment(XDG_CACHE_HOME=tmp_path / "cache", HOME=tmp_path)
    probe = (
        "python import pygments, sys; print(pygments.__file__, any('venv' in p for p in sys.path))"
    )
    arguments = [
        "-batch",
        *(word for c in (*STOP, probe) for word in ("-ex", c)),
        haskell("shop").binary,
    ]
    assert_good_trace(run([venv / "bin/fun-gdb", *arguments], tmp_path, env=variables))
    (tmp_path / ".gdbinit").write_text(run([venv / "bin/fun-inspect", "gdbinit"], tmp_path))
    output = run([gdb_program(), *arguments], "/", env=variables)
    assert_good_trace(output)
    assert output.endswith("pygments/__init__.py False\n")
    asked = "python from gdb_ext.child_process import *; print(installed_python())"
    answer = run([gdb_program(), "-batch", "-ex", asked], "/", env=variables)
    assert answer == f"{venv}/bin/python\n"


def test_sourcing_late_twice_and_running_again():
    shop = haskell("shop")
    *loads, _, _, first, _, second = debug(shop, LOAD, LOAD, *STOP, "run", "bt", load=False)
    assert loads == ["", ""]
    assert_good_trace(first)
    assert frames(second) == frames(first)


def test_sourcing_while_stopped():
    *_, trace = debug(haskell("ffi"), "run unsafe", "bt", LOAD, "bt", load=False)
    assert "Main.verify" in names(frames(trace))


@pytest.mark.parametrize("reload", ["echo", "file main"])
def test_rebuilding_while_gdb_is_open(reload, tmp_path):
    shutil.copytree(PROGRAMS / "shop", tmp_path, dirs_exist_ok=True)
    command = ghc_command(tmp_path, "9.6", "-g")
    run(command, tmp_path, env=environment())
    rebuild = f"shell sed -i '1a\\\\n' Shop/Cart.hs; {' '.join(command)}; {POSTDATE} main"
    _, _, _, before, _, _, _, rerun, after = debug(
        tmp_path / "main", f"cd {tmp_path}", *STOP, "kill", rebuild, reload, "run", "bt"
    )
    assert "Error" not in rerun
    assert_good_trace(after)
    lines = [int(frames(trace)[0].place.rpartition(":")[2]) for trace in (before, after)]
    assert lines[1] == lines[0] + 2


def test_c_programs_behave_as_before():
    program = build("plain", ["gcc", "-g", "plain.c", "-o", "main"])
    commands = ("break square", "run", "bt", "next", "finish", "step 3", "info locals", "list")
    probe = "python import sys; print([m for m in sys.modules if m.startswith('gdb_ext.model')])"
    assert session(program, *commands, probe) == session(program, *commands, probe, load=False)


def test_damaged_or_unwritable_cache_costs_only_time(tmp_path):
    shop = haskell("shop")
    assert_good_trace(debug(shop, *STOP, XDG_CACHE_HOME=tmp_path)[-1])
    entries = {path: path.read_bytes() for path in (tmp_path / "fun-gdb").iterdir()}
    assert {path.suffix for path in entries} == KINDS_OF_ENTRY
    times = [path.stat().st_mtime_ns for path in entries]
    assert_good_trace(debug(shop, *STOP, XDG_CACHE_HOME=tmp_path)[-1])
    assert [path.stat().st_mtime_ns for path in entries] == times
    for damage in (lambda data: b"", lambda data: data[:99] + b"\xff" * 9 + data[108:]):
        for path, data in entries.items():
            path.write_bytes(damage(data))
        start, outputs = session(shop, *STOP, XDG_CACHE_HOME=tmp_path)
        assert start == ""
        assert_good_trace(outputs[-1])
        assert {path: path.read_bytes() for path in entries} == entries
    assert_good_trace(debug(shop, *STOP, XDG_CACHE_HOME="/dev/null/none")[-1])


def test_cache_key_changes_with_contents_that_keep_size_and_time(tmp_path):
    copy = tmp_path / "main"
    shutil.copy2(haskell("shop").binary, copy)
    before, status = cache.key([Elf(str(copy))]), copy.stat()
    with open(copy, "r+b") as file:
        file.seek(5000)
        file.write(b"changed")
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cache.key([Elf(str(copy))]) != before


def test_stripped_binary(tmp_path):
    run(["strip", haskell("ffi").binary, "-o", tmp_path / "main"])
    start, (_, trace) = session(tmp_path / "main", "run unsafe", "hs bt")
    assert re.fullmatch(r"fun-gdb: main: stripped, .*", start)
    assert "<unknown Haskell code>" in names(fast_frames(trace))
    assert "missing" not in trace
    assert "__libc_start" in trace or "libc.so" in trace


def test_another_architecture(tmp_path):
    def change(elf, contents):
        struct.pack_into("<H", contents, 18, 243)

    copy = patched(tmp_path, haskell("shop"), change)
    message = f"{copy} is built for RISC-V; only x86-64 or AArch64 is supported"
    done = inspect("doctor", copy)
    assert (done.returncode, done.stderr) == (1, f"fun-inspect: {message}\n")


def rename_version(elf, contents):
    contents[:] = contents.replace(b"GHC 9.6.6", b"GHC 9.7.1")


def test_unknown_version_is_tried_and_says_so(tmp_path):
    start, outputs = session(patched(tmp_path, haskell("shop"), rename_version), *STOP)
    assert re.fullmatch(
        r"fun-gdb: main: GHC 9.7.1 is untested; trying the nearest layout .*", start
    )
    assert_good_trace(outputs[-1])


def test_unknown_layout_is_refused(tmp_path):
    def change(elf, contents):
        rename_version(elf, contents)
        text = elf.sections[".text"]
        contents[elf.symbol("stg_atomically_frame_info")[0] - 8 - text.address + text.offset] += 1

    start, outputs = session(patched(tmp_path, haskell("shop"), change), *STOP)
    assert "has a layout that is not known (stg_atomically_frame_info has closure type 56" in start
    assert names(frames(outputs[-1]))[1:] == ["<unreadable Haskell frames>", "hs_main", "main"]


def test_corrupt_stack_keeps_the_frames_above_the_damage():
    *_, native, fast = debug(
        haskell("frames", flags="-g -O1"),
        *("break bottom", "run deep 40", "frame 21", "set *(long *) $rbp = 0xbad", "bt", "hs bt"),
    )
    found = names(frames(native))
    assert found == [
        "Main.bottom",
        *["Main.descend"] * 20,
        "<unreadable Haskell frames>",
        "hs_main",
        "main",
    ]
    assert re.search(r"^Some frames are missing: no frame at 0x[0-9a-f]+\.$", fast, re.M)


def test_doctor_reports_the_build():
    done = inspect("doctor", haskell("shop", "9.10", "-g -O0 -threaded").binary)
    assert done.returncode == 0
    for expected in (
        r"gdb: +GNU gdb .*, with Python 3",
        r"compiler: +GHC 9\.10\.\d+\n",
        r"runtime: +threaded \(rts_thr\)",
        r"packages: +base-4\.20[\d.]+ .*ghc-prim",
        r"debug data: +2 Haskell modules",
        r"source spans: starts only\n +-> build with `-g3`",
    ):
        assert re.search(expected, done.stdout), done.stdout


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/no/such/file", "cannot open /no/such/file: No such file or directory"),
        (ROOT / "setup.py", "is not an ELF file"),
        ("/tmp", "is not an ELF file"),
        ("/bin/sh", "was not built by a supported compiler"),
    ],
)
def test_doctor_on_other_files(path, cause):
    done = inspect("doctor", path)
    assert done.returncode == 1
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1


def test_an_older_gdb_is_refused_in_one_line():
    start, outputs = session([], "print 1", gdb=toolchain("gdb-12"))
    assert start == "fun-gdb: not loaded; it needs gdb 13 or later, with Python 3.10 or later"
    assert outputs == ["$1 = 1"]


def test_missing_gdb_is_named():
    assert "no-such-gdb was not found" in inspect("doctor", GDB="no-such-gdb").stdout
    launch = [sys.executable, "-c", "from gdb_ext.cli.launcher import main; exit(main())"]
    done = subprocess.run(launch, cwd=ROOT, env=environment(GDB="no-such-gdb"), capture_output=True)
    assert done.returncode == 127
    assert b"cannot run no-such-gdb" in done.stderr


def test_commands_without_a_program_or_with_bad_arguments():
    assert debug([], "hs bt", "hs info", "hs bt sideways", "hs sideways") == [
        "No stack.",
        "No program in a supported language is loaded.",
        'Expected a count of frames, "full" or "symbols", not "sideways".',
        'Undefined hs command: "sideways".  Try "help hs".',
    ]


def test_an_index_from_another_process_is_the_one_that_gdb_would_build(tmp_path):
    (prefix,) = debug([], "python import sys; print(sys.base_prefix)")
    if not any(Path(prefix).glob("bin/python3.*")):
        pytest.skip("this gdb has a Python library without its interpreter")
    probe = "python import sys; print('gdb_ext.haskell.indexer.whole_file' in sys.modules)"
    without_interpreter = ["-iex", "python import sys; sys.base_prefix = '/nowhere'"]
    built_here, entries = [], []
    for name, options in (("apart", []), ("within", without_interpreter)):
        target = [*options, haskell("shop").binary]
        *_, trace, imported = debug(target, *STOP, probe, XDG_CACHE_HOME=tmp_path / name)
        assert_good_trace(trace)
        built_here.append(imported)
        entries.append({each.name: each.read_bytes() for each in (tmp_path / name).glob("*/*")})
    assert built_here == ["False", "True"]
    assert {Path(name).suffix for name in entries[0]} == KINDS_OF_ENTRY
    assert [name for name in entries[0] if entries[0][name] != entries[1].get(name)] == []

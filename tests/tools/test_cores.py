"""Cores as they arrive: from another root, compressed, huge, or with the wrong binary."""

import gzip
import shutil
import struct
from pathlib import Path

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.targets.live import attach_advice
from tests.support.building import haskell, run
from tests.support.debugging import debug, inspect, running

pytestmark = pytest.mark.gdb


def hangs(level="-O0"):
    return haskell("hangs", "9.6", f"-g {level} -threaded")


def core_of(built, path, coredump_filter="0x33"):
    with running(built, "deadlock", "1") as process:
        Path(f"/proc/{process.pid}/coredump_filter").write_text(coredump_filter)
        debug(["-p", str(process.pid)], f"gcore {path}", load=False)
    return path


def frames_in(*arguments):
    done = inspect("stacks", "--all", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Main.transfer" in done.stdout
    return done.stdout


@pytest.fixture
def with_own_libc(tmp_path, monkeypatch):
    """The core of a process that had a copy of libc, that copy, and the report on it."""
    (folder := tmp_path / "lib").mkdir()
    path = run(["gcc", "-print-file-name=libc.so.6"]).strip()
    library = Path(shutil.copy(path, folder))
    with monkeypatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(folder))
        core = core_of(hangs(), tmp_path / "core")
    return core, library, frames_in(hangs().binary, core)


def test_a_sysroot_supplies_the_libraries(with_own_libc, tmp_path):
    core, library, expected = with_own_libc
    moved = tmp_path / "root" / library.relative_to("/")
    moved.parent.mkdir(parents=True)
    library.rename(moved)
    assert str(library) in inspect("stacks", hangs().binary, core).stderr
    assert frames_in("--sysroot", tmp_path / "root", hangs().binary, core) == expected


def test_a_library_that_was_replaced_is_found_by_its_build_id(with_own_libc):
    core, library, expected = with_own_libc
    library.rename(library.with_name("libc.so.6.old"))
    shutil.copy(run(["gcc", "-print-file-name=libm.so.6"]).strip(), library)
    assert frames_in(hangs().binary, core) == expected


@pytest.mark.parametrize("coredump_filter", ["0x33", "0x3", "0x1"])
def test_the_wrong_binary_is_noticed(coredump_filter, tmp_path):
    core = core_of(hangs(), tmp_path / "core", coredump_filter)
    frames_in(hangs().binary, core)
    done = inspect("stacks", hangs("-O1").binary, core)
    assert (done.returncode, done.stdout) == (1, "") and len(done.stderr.splitlines()) == 1


def test_a_compressed_core_names_the_command_that_unpacks_it(tmp_path):
    (packed := tmp_path / "core.gz").write_bytes(gzip.compress(b"\x7fELF" + bytes(100)))
    (message,) = inspect("stacks", hangs().binary, packed).stderr.splitlines()
    assert "gzip -d" in message


def test_more_mappings_than_the_header_can_count(tmp_path):
    """The count then moves to the first section's header. The extra mappings here are empty."""
    core = core_of(hangs(), tmp_path / "core")
    expected, data = frames_in(hangs().binary, core), bytearray(core.read_bytes())
    table, count = int.from_bytes(data[32:40], "little"), len(Elf(str(core)).segments())
    padding = b"".join(
        struct.pack("<IIQQQQQQ", 1, 4, 0, (0x100000 + page) << 12, 0, 0, 4096, 1)
        for page in range(70_000)
    )
    segments = padding + data[table : table + 56 * count]
    struct.pack_into("<QQ", data, 32, len(data), len(data) + len(segments))
    struct.pack_into("<HHHH", data, 56, 0xFFFF, 64, 1, 0)
    core.write_bytes(data + segments + struct.pack("<IIQQQQIIQQ", *[0] * 7, 70_000 + count, 0, 0))
    assert "70" in run(["readelf", "-h", core]).partition("65535 (")[2][:2]
    assert frames_in(hangs().binary, core) == expected


@pytest.mark.parametrize(
    ("scope", "is_root", "advice"),
    [
        (1, False, "ancestors"),
        (2, False, "only root"),
        (3, True, "a core"),
        (0, False, "SYS_PTRACE"),
    ],
)
def test_advice_on_a_refused_attach(scope, is_root, advice):
    assert advice in attach_advice(scope, is_root)


def test_a_thread_that_was_reading_the_clock_has_its_stack(tmp_path):
    built, core = haskell("stalls", "9.6", "-g -O1 -threaded"), tmp_path / "core"
    start = "break Main.poll", "run clock", "delete", "break *__vdso_clock_gettime thread 1"
    debug(built, *start, "continue", "stepi 6", f"gcore {core}")
    done = inspect("stacks", built.binary, core)
    assert (done.returncode, done.stderr) == (0, "")
    main = done.stdout.partition("[main]")[2].partition("\n\n")[0]
    assert "clock_gettime" in main and "Main.poll" in main

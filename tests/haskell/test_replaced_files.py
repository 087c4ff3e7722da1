"""Attaching to a process whose files have been rebuilt or deleted since it started."""

import shutil

import pytest

from tests.support.building import Built, build, haskell, toolchain
from tests.support.debugging import debug, running, session

pytestmark = pytest.mark.gdb


def replace(path, source):
    path.unlink()
    shutil.copy(source, path)


def with_library(level):
    ghc = f"{toolchain('ghc-9.0')} -v0 -g -dynamic {level}"
    library = f"{ghc} -shared -fPIC Desk.hs -o libdesk.so"
    program = f"{ghc} -c Main.hs && {ghc} Main.o -L. -ldesk -optl-Wl,-rpath,'$ORIGIN' -o main"
    return build("waiting", ["sh", "-c", f"{library} && {program}"])


@pytest.mark.parametrize("flags", ["-g", "-g -dynamic -fPIE -pie"])
@pytest.mark.parametrize("case", ["deleted", "replaced", "replaced and named"])
def test_the_executable_that_runs_is_read(tmp_path, flags, case):
    built, binary = haskell("waiting", "9.0", flags), tmp_path / "main"
    shutil.copy(built.binary, binary)
    with running(Built(tmp_path)) as process:
        if case == "deleted":
            binary.unlink()
        else:
            replace(binary, haskell("shop", "9.0", flags).binary)
        target = [*([binary] if "named" in case else []), "-p", str(process.pid)]
        threads, made, other = debug(target, "hs threads", "break Desk.serve", "break Shop.Cart.f1")
        assert "in Desk.serve at Desk.hs" in threads
        assert f"line {built.line('serve')}" in made and "not defined" in other
        assert process.communicate("a\nb\n")[0] == '(1,"a")\nready\n(2,"b")\n'


def test_a_wrong_file_is_not_read_until_it_is_run(tmp_path):
    other = haskell("shop", "9.0", "-g")
    with running(haskell("waiting", "9.0", "-g")) as process:
        commands = [f"file {other.binary}", "hs threads", "detach", "break Shop.Cart.f1", "run"]
        loaded, threads, *_, stop = debug(["-p", str(process.pid)], *commands)
    assert "is not the file that the process has mapped" in loaded
    assert threads == "No Haskell program is loaded."
    assert "Shop.Cart.f1 (" in stop


@pytest.mark.parametrize("level", ["-O0", "-O1"], ids=["same build", "other build"])
def test_a_replaced_library_is_read_only_if_it_is_the_same_build(tmp_path, level):
    built = with_library("-O0")
    for name in ("main", "libdesk.so"):
        shutil.copy(built.folder / name, tmp_path)
    with running(Built(tmp_path)) as process:
        replace(tmp_path / "libdesk.so", with_library(level).folder / "libdesk.so")
        start, (trace,) = session(["-p", str(process.pid)], "hs thread 1 bt")
    is_refused = "libdesk.so is not the file that the process has mapped" in start
    assert is_refused == (level == "-O1")
    assert ("Desk.serve" in trace) != is_refused

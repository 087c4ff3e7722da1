"""A bug, ours or the user's, is reported once and never passed off as damaged data."""

import re
import shutil

import pytest

from tests.support.building import ROOT, haskell
from tests.support.debugging import debug, frames, inspect, names, session

pytestmark = pytest.mark.gdb

IN_THE_INDEXER = (
    "haskell/indexer/stops.py",
    "StopFinder._choose_targets = lambda finder: {}['planted']",
)
WITHOUT_HELPER = ["-iex", "python import sys; sys.base_prefix = '/nowhere'"]
STOP = ("break Shop.Cart.prüfe", "run", "bt")


def planted(folder, file, statement):
    """A copy of the package, with a statement added to the end of a file."""
    shutil.copytree(ROOT / "gdb_ext", folder / "gdb_ext", ignore=shutil.ignore_patterns("*.pyc"))
    with open(folder / "gdb_ext" / file, "a") as source:
        print(statement, file=source)
    return folder


def visit(folder, *commands, options=(), stack="message"):
    setup = ["-iex", f"set python print-stack {stack}", "-iex", f"source {folder}/gdb_ext/load.py"]
    target = [*setup, *options, haskell("shop").binary]
    return session(target, *commands, load=False, expects_bugs=True, XDG_CACHE_HOME=folder)


def require_helper():
    probe = "python import glob, sys; print(glob.glob(sys.base_prefix + '/bin/python3.*'))"
    if debug([], probe) == ["[]"]:
        pytest.skip("this gdb has a Python library without its interpreter")


@pytest.mark.parametrize("options", [[], WITHOUT_HELPER], ids=["helper", "within gdb"])
def test_a_bug_in_the_indexer(tmp_path, options):
    folder = planted(tmp_path, *IN_THE_INDEXER)
    start, outputs = visit(folder, "print 1", options=options)
    assert re.fullmatch(
        r"fun-gdb: internal error \(KeyError\('planted'\) at stops.py:\d+\); "
        r"`set python print-stack full` shows the traceback",
        start,
    )
    assert outputs == ["$1 = 1"]
    # The parts that were finished before the bug may stay.
    assert {path.suffix for path in tmp_path.glob("fun-gdb/*")} <= {".part", ".note"}
    start, _ = visit(folder, options=options, stack="full")
    assert re.search(r"(?s)^Traceback.*in add_unit\n.*KeyError: 'planted'", start)


def test_a_bug_in_fun_inspect(tmp_path):
    options = {"package_root": planted(tmp_path, *IN_THE_INDEXER), "XDG_CACHE_HOME": tmp_path}
    done = inspect("doctor", haskell("shop").binary, **options)
    assert done.returncode == 70
    assert re.fullmatch(r"fun-inspect: internal error \(KeyError\('planted'\) .*\n", done.stderr)
    done = inspect("doctor", haskell("shop").binary, FUN_GDB_TRACEBACK=1, **options)
    assert re.search(r"(?s)^Traceback.*KeyError: 'planted'", done.stderr)


@pytest.mark.parametrize(
    ("death", "reason"),
    [
        ("os.kill(os.getpid(), 9)", "was killed by signal 9"),
        ("sys.exit('no room')", "failed: no room"),
    ],
)
def test_a_helper_that_dies_is_reported_and_gdb_does_its_work(tmp_path, death, reason):
    require_helper()
    folder = planted(
        tmp_path, "index_loader.py", f"import os, sys\nif 'gdb' not in sys.modules: {death}"
    )
    start, outputs = visit(folder, *STOP)
    assert (
        start.splitlines()[0]
        == f"fun-gdb: main: indexing within gdb, because the helper process {reason}"
    )
    assert names(frames(outputs[-1]))[0] == "Shop.Cart.prüfe"


def test_a_bug_that_every_value_meets_is_reported_once(tmp_path):
    bug = "Inspector.decode = lambda inspector, closure, limits: {}[closure.pointer]"
    folder = planted(tmp_path, "haskell/values/inspector.py", bug)
    _, outputs = visit(folder, *STOP, "bt full", "set python print-stack full", "bt full")
    before, after = "\n".join(outputs[:-2]), outputs[-1]
    assert before.count("<unreadable: internal error>") > 3
    assert (before.count("internal error (KeyError"), before.count("Traceback")) == (1, 0)
    assert (after.count("internal error (KeyError"), after.count("Traceback")) == (1, 1)


def test_a_bug_in_one_of_our_printers_is_not_taken_for_another_version_of_the_type(tmp_path):
    bug = "printer('GHC.Types', ':')(lambda value, limits: [][0])"
    folder = planted(tmp_path, "haskell/library/sequences.py", bug)
    _, (_, _, shown) = visit(folder, "break Main.checkout", "run", "hs print arg1")
    assert shown.startswith("internal error (IndexError(")


@pytest.mark.parametrize(
    ("body", "reason", "shown"),
    [
        ("value.fields[9]", r"IndexError\(.*\) at printers.py:5", "Item "),
        ("'an item'", "it returned a str, and not an Atom or the like", "Item "),
        ("Items('[', ']', lambda: {}[1])", r"KeyError\(1\) at printers.py:5", "[<unreadable: its "),
    ],
)
def test_a_bug_in_the_users_printer(tmp_path, body, reason, shown):
    (tmp_path / "printers.py").write_text(
        "from gdb_ext.haskell.library import printer\n"
        "from gdb_ext.model.values import Items\n"
        "@printer('Shop.Cart', 'Item')\n"
        "def item(value, limits):\n"
        f"    return {body}\n"
    )
    _, _, _, first, second, _, traced = debug(
        haskell("shop"),
        *("set python print-stack message", "break Main.checkout", "run"),
        *(f"source {tmp_path}/printers.py", "hs print arg1.1", "hs print arg1.2"),
        *("set python print-stack full", "hs print arg1.1"),
        expects_bugs=True,
    )[1:]
    complaint, value = first.splitlines()
    assert re.fullmatch(f"fun-gdb: the printer for Shop.Cart.Item failed: {reason}", complaint)
    assert value.startswith(f"$1 = {shown}")
    assert second.startswith(f"$2 = {shown}")
    assert ("Traceback" in traced) == ("Error" in reason)

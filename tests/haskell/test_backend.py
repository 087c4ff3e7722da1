"""A processor's back end that has no scanner still gives frames, values, threads and the heap."""

import shutil

import pytest

from tests.support.building import ROOT, haskell
from tests.support.debugging import debug, frames

pytestmark = pytest.mark.gdb


def test_without_a_scanner_less_is_shown_and_nothing_fails(tmp_path):
    package = shutil.copytree(ROOT / "gdb_ext", tmp_path / "gdb_ext")
    with (package / "haskell/x86_64/backend.py").open("a") as backend:
        backend.write("BACKEND = BACKEND._replace(load_scanner=None, load_dwarf_scanner=None)\n")
    program = haskell("shop")
    arguments = ["-iex", f"source {package / 'load.py'}", program.binary]
    commands = "break Main.checkout", "run", "bt", "info args", "hs threads", "hs heap", "next"
    _, _, trace, values, threads, heap, step = debug(
        arguments, *commands, load=False, XDG_CACHE_HOME=tmp_path / "cache"
    )
    assert tuple(frames(trace)[0]) == ("Main.checkout", program.at("checkout"))
    assert values.startswith("items = ")
    assert "in Main.checkout" in threads
    assert " is live, in " in heap
    assert step == "Stepping by line is not supported on x86-64."

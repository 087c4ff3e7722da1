"""Sources whose paths are not ASCII, which GHC writes wrongly in the debug data."""

import os
import re

import pytest

from gdb_ext.text import printable
from tests.support.building import fun_ghc, run, toolchain
from tests.support.debugging import environment, fast_frames, frames, inspect, session

pytestmark = pytest.mark.gdb

MAIN = """\
import Twice
main :: IO ()
main = do
  print (double 21)
  print 'x'
"""
TWICE = """\
module Twice where
double :: Int -> Int
double n = go n
  where
    go m = m * 2
    {-# NOINLINE go #-}
"""
# The compiler, its series, its locale, and the folder that the sources are in.
BUILDS = {
    "accent": ("ghc", "9.0", "C.UTF-8", "café"),
    "kanji": ("ghc", "9.10", "C.UTF-8", "日本/語"),
    "ascii-locale": ("ghc", "9.6", "C", "café"),
    "not-utf-8": ("ghc", "9.6", "C.UTF-8", os.fsdecode(b"caf\xe9")),
    # The low bytes of the first three are NUL, a quote and a newline. `ghc -g` fails on them.
    "fun-ghc-unquotable": ("fun-ghc", "9.6", "C.UTF-8", "一丢上 cafe\u0301"),
    "fun-ghc-ascii-locale": ("fun-ghc", "9.10", "C", "café"),
    "fun-ghc-not-utf-8": ("fun-ghc", "9.0", "C.UTF-8", os.fsdecode(b"caf\xe9\x85")),
}


@pytest.mark.parametrize("case", BUILDS)
def test_lines_names_and_variables(tmp_path, case):
    compiler, series, locale, name = BUILDS[case]
    project = tmp_path / "über"
    (project / name).mkdir(parents=True)
    (project / name / "Main.hs").write_text(MAIN)
    (project / name / "Twice.hs").write_text(TWICE)
    command = fun_ghc(series) if compiler == "fun-ghc" else [toolchain(f"ghc-{series}"), "-g3"]
    # In one step, GHC cannot link a program from a folder that its locale cannot decode.
    arguments = ["-c", f"{name}/Twice.hs", f"{name}/Main.hs", "-iout", "-outputdir", "out"]
    run([*command, *arguments], project, env=environment(LC_ALL=locale))
    run([*command, "out/Twice.o", "out/Main.o", "-o", "main"], project, env=environment())
    shown = printable(name)
    for debugger_locale in ("C.UTF-8", "C"):
        start, (*_, stop, arguments, trace, fast, _, local, selected) = session(
            project / "main",
            *("break Twice.hs:3", "run", "info args", "bt", "hs bt", "tbreak double.go"),
            *("continue", "frame function double.go"),
            LC_ALL=debugger_locale,
        )
        assert start == ""
        # gdb is given only printable paths, and so cannot list a file that has another.
        assert ("double n = go n" in stop) == (shown == name)
        assert arguments == "n = 21"
        assert frames(trace)[0] == ("Twice.double", f"{shown}/Twice.hs:3")
        if debugger_locale != "C":
            assert fast_frames(fast)[0] == ("Twice.double", f"{shown}/Twice.hs:3")
        assert re.search(r"Twice.double.go \(.*\) at .*Twice.hs:5", local)
        assert "Twice.double.go (" in selected
    assert "missing" not in inspect("doctor", project / "main").stdout

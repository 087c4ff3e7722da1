"""Ordinary optimised builds keep their variables, whatever the flags and the size."""

import cProfile
import pstats
import subprocess
import sys

import pytest

from gdb_ext.haskell.recorder.facts import ModuleFacts
from gdb_ext.haskell.recorder.tracing.annotating import Dumps, annotate
from gdb_ext.haskell.recorder.workspace import DUMPS
from tests.compiler.compiling import PROGRAM, variables_in, write
from tests.support.building import fun_ghc, run
from tests.support.debugging import environment
from tests.support.matrix import every_ghc

# The desugarer writes a coercion with a semicolon in it for `chain`.
EQUALITIES = """\
{-# LANGUAGE GADTs #-}
module Same where
data Same a b where Refl :: Same a a
chain :: Same a b -> Same b c -> a -> c
chain Refl Refl carried = carried
double :: Int -> Int
double amount = amount * 2
"""
FORMATS = """-dsuppress-all -dsuppress-uniques -dsuppress-ticks -fprint-unicode-syntax
    -dppr-case-as-let -dppr-cols=20 -dppr-debug -fprint-explicit-coercions"""
# As an assembler, this keeps the workspace in which its input lies.
KEEPER = """#!/bin/sh
for word; do case $word in */fun-ghc-*.s) mkdir kept; cp "${word%.s}".* kept ;; esac; done
exec gcc "$@"
"""


def compile_in(folder, series, *arguments):
    return run([*fun_ghc(series), "-O", *arguments], folder, env=environment())


@every_ghc
@pytest.mark.parametrize("flags", ["-fhpc", FORMATS], ids=["coverage", "formats"])
def test_flags_that_change_the_dumps(tmp_path, series, flags):
    write(tmp_path, "Same.hs", EQUALITIES)
    compile_in(tmp_path, series, "-c", "Same.hs", *flags.split())
    assert variables_in(tmp_path / "Same.o") >= {"amount", "carried"}


def test_units_with_folders_of_their_own(tmp_path):
    for unit in ("one", "two"):
        write(tmp_path, f"{unit}/Main.hs", PROGRAM.replace("amount", unit))
        write(
            tmp_path,
            f"{unit}.flags",
            f"-working-dir {unit} -this-unit-id {unit} -outputdir out Main",
        )
    compile_in(tmp_path, "9.6", "-no-link", "-unit", "@one.flags", "-unit", "@two.flags")
    for unit in ("one", "two"):
        assert {path.name for path in (tmp_path / unit / "out").iterdir()} == {"Main.hi", "Main.o"}
        assert variables_in(tmp_path / unit / "out/Main.o") == {unit}


def test_two_programs_in_one_folder_at_once(tmp_path):
    compilers = []
    for name in ("one", "two"):
        write(tmp_path, f"{name}.hs", PROGRAM.replace("amount", name))
        command = [*fun_ghc("9.0"), "-O", "-c", f"{name}.hs"]
        compilers.append(subprocess.Popen(command, cwd=tmp_path, env=environment()))
    assert [compiler.wait() for compiler in compilers] == [0, 0]
    assert [variables_in(tmp_path / f"{name}.o") for name in ("one", "two")] == [{"one"}, {"two"}]


def inputs_of_tracing(folder, source):
    """Compile a module, and return the arguments that the assembler step gave `annotate`."""
    write(folder, "M.hs", source)
    compile_in(folder, "9.6", "-c", "M.hs", "-keep-s-files", "-pgma", write(folder, "as", KEEPER))
    (path,) = folder.glob("kept/*.json")
    facts = ModuleFacts(path.read_bytes())
    dumps = Dumps(*(path.with_suffix(f".{kind}").read_text() for kind in DUMPS))
    summary = facts.summary(source.encode(), "ghc")
    return (folder / "M.s").read_text(), summary, facts.variables(), dumps


def test_a_binding_that_cannot_be_read_costs_only_its_own_variables(tmp_path):
    *inputs, dumps = inputs_of_tracing(tmp_path, EQUALITIES)
    damaged = Dumps(*(dump.replace("carried_", "} carried_") for dump in dumps[:3]), dumps[3])
    text, reasons = annotate(*inputs, damaged)
    write(tmp_path, "damaged.s", text)
    run(["gcc", "-c", "damaged.s"], tmp_path)
    assert variables_in(tmp_path / "damaged.o") == {"amount"}
    assert reasons and all("chain" in reason for reason in reasons)


def test_the_work_grows_linearly_with_a_do_block(tmp_path):
    def work(length):
        steps = (f"  v{n + 1} <- pure (v{n} + {n})\n  print v{n + 1}\n" for n in range(length))
        source = f"module M where\nrun :: Int -> IO ()\nrun v0 = do\n{''.join(steps)}"
        inputs, profile = inputs_of_tracing(tmp_path / str(length), source), cProfile.Profile()
        profile.runcall(annotate, *inputs)
        return pstats.Stats(profile).total_calls, sum(map(len, inputs[-1]))

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        short, long = work(30), work(120)
    finally:
        sys.setrecursionlimit(limit)
    assert all(3 * few < many < 4.4 * few for few, many in zip(short, long, strict=True))

"""Writes small projects, compiles them with `fun-ghc`, and reads what it recorded."""

import subprocess

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.readers import debug_fun
from tests.support.building import fun_ghc, without_notice
from tests.support.debugging import environment

PROGRAM = """\
module Main (main) where
double :: Int -> Int
double amount = amount * 2
{-# NOINLINE double #-}
main :: IO ()
main = getContents >>= print . double . (+ 21) . length
"""


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if text.startswith("#!"):
        path.chmod(0o755)
    return path


def fun_ghc_with(series, **variables):
    """The command for `fun-ghc`, with some of its environment replaced."""
    *settings, program = fun_ghc(series)
    return [*settings, *(f"{name}={value}" for name, value in variables.items()), program]


def attempt(folder, command):
    """Run a compiler that may fail. Returns its status, and the lines that `fun-ghc` added."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=environment())
    lines = without_notice(done.stderr).splitlines()
    return done.returncode, [line for line in lines if line.startswith("fun-ghc:")]


def output_of(binary):
    return subprocess.run([binary], input="", capture_output=True, text=True, check=True).stdout


def records_in(path):
    section = Elf(str(path)).data(debug_fun.SECTION)
    return [section[at : at + size] for at, size in debug_fun.record_extents(section)]


def recorded_modules(path):
    return {debug_fun.read_summary(record).module for record in records_in(path)}


def variables_in(path):
    """The names of the variables that were traced to somewhere in the code."""
    return {
        places.variables[held.variable].name
        for places in map(debug_fun.read_places, records_in(path))
        for row in places.rows
        for held in row.locations
    }


def has_probes(path):
    return b"stg_fun_enter0" in Elf(str(path)).data(".strtab")


def has_runtime(path):
    return b"__wrap_" in Elf(str(path)).data(".strtab")

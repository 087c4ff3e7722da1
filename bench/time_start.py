"""Start gdb, break, run and print a backtrace: the whole process, against stock gdb."""

import subprocess
import tempfile

from bench.measuring import gdb_command, medians, report, seconds
from bench.programs import write_haskell
from tests.support.building import BUILDS, build, ghc_command

# Modules of 50 functions that give about 150,000 DWARF entries. 9.0 writes source notes too.
MODULES = {"9.0": 16, "9.6": 38}


def large_program(series, modules, is_debug_build=False):
    sources = BUILDS / "sources" / f"large-{modules}"
    write_haskell(sources, modules, functions=50)
    flags = "-j2" if is_debug_build else "-g -j2"
    return build(sources, ghc_command(sources, series, flags, with_variables=is_debug_build))


def _entries(program):
    listing = subprocess.Popen(
        ["readelf", "--debug-dump=info", program.binary], stdout=subprocess.PIPE
    )
    return sum(b"(DW_TAG" in line or b"(User TAG" in line for line in listing.stdout)


def _times(program, runs=11):
    """Cold, warm and stock."""
    ours = gdb_command([program.binary], "break M3.f0", "run", "bt")
    stock = gdb_command([program.binary], "break M3_f0_info", "run", "bt", load=False)

    def cold():
        with tempfile.TemporaryDirectory() as cache:
            return seconds(ours, "M3.f49", XDG_CACHE_HOME=cache)

    seconds(ours)
    return medians(cold, lambda: seconds(ours, "M3.f49"), lambda: seconds(stock, "#0"), runs=runs)


def run():
    for series, modules in MODULES.items():
        program = large_program(series, modules)
        cold, warm, stock = _times(program)
        work = f"start, break, bt: GHC {series}, {_entries(program):,} DWARF entries"
        report(f"{work}, warm", warm, stock, at_most=1.2)
        report(f"{work}, cold", cold, stock, at_most=3)
    plain = build("plain", ["gcc", "-g", "plain.c", "-o", "main"])
    commands = [
        gdb_command([plain.binary], "break square", "run", "bt", load=load)
        for load in (True, False)
    ]
    ours, stock = medians(*(lambda each=each: seconds(each, "#1") for each in commands), runs=21)
    report("start, break, bt: a C program", ours, stock, at_most=1.1)

"""Start gdb, break, run and print a backtrace: the whole process, against stock gdb."""

import shutil
import statistics
import subprocess
import tempfile

from bench.measuring import gdb_command, medians, report, seconds
from bench.programs import write_haskell
from tests.support.building import BUILDS, Built, build, ghc_command
from tests.support.building import run as run_command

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


def edited(program, series):
    """The program as it is after one line of one module has changed, which moves the later ones."""
    folder = program.folder.with_name(f"{program.folder.name}-edited")
    if not (folder / ".edited").exists():
        shutil.copytree(program.folder, folder, dirs_exist_ok=True)
        source = folder / "M1.hs"
        source.write_text(source.read_text().replace("pure k\n", "pure (length (show k) + 1)\n"))
        run_command(ghc_command(folder, series, "-g -j2"), folder)
        (folder / ".edited").touch()
    return Built(folder)


def start_times(program, series, runs):
    """The first start ever, the start after an edit, a warm start, and stock gdb's."""
    before, after = (
        gdb_command([built.binary], "break M3.f0", "run", "bt")
        for built in (program, edited(program, series))
    )
    stock = gdb_command([program.binary], "break M3_f0_info", "run", "bt", load=False)
    rounds = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as cache:
            ours = [seconds(run, "M3.f49", XDG_CACHE_HOME=cache) for run in (before, after, after)]
        rounds.append([*ours, seconds(stock, "#0")])
    return list(map(statistics.median, zip(*rounds, strict=True)))


def report_starts(work, times, cold_at_most):
    cold, rebuilt, warm, stock = times
    report(f"{work}, warm", warm, stock, at_most=1.2)
    report(f"{work}, after an edit", rebuilt, stock, at_most=2)
    report(f"{work}, cold", cold, stock, at_most=cold_at_most)


def run():
    for series, modules in MODULES.items():
        program = large_program(series, modules)
        work = f"start: GHC {series}, {_entries(program):,} DWARF entries"
        report_starts(work, start_times(program, series, runs=5), cold_at_most=3)
    plain = build("plain", ["gcc", "-g", "plain.c", "-o", "main"])
    commands = [
        gdb_command([plain.binary], "break square", "run", "bt", load=load)
        for load in (True, False)
    ]
    ours, stock = medians(*(lambda each=each: seconds(each, "#1") for each in commands), runs=21)
    report("start, break, bt: a C program", ours, stock, at_most=1.1)

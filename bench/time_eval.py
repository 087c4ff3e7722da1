"""`hs eval` and conditions in Haskell, against GHCi and against gdb's own conditions."""

import io
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from elftools.elf.elffile import ELFFile

from bench.measuring import gdb_command, report
from bench.time_compile import SCAN, build_alex
from gdb_ext.binary.relocatable import ObjectFile
from tests.support.building import PLUGIN_CACHE, fun_ghc, toolchain, with_variables
from tests.support.debugging import environment

STOP = "AbsSyn.usesPreds"
EXPRESSIONS = [
    template.replace("N", str(number))
    for number in range(1, 6)
    for template in (
        "length (Map.elems (dfa_states dfa)) + N",
        "take N (dfa_start_states dfa)",
        "length [s | s <- Map.elems (dfa_states dfa), length (state_acc s) >= N]",
        "take N (concatMap (map accPrio . state_acc) (Map.elems (dfa_states dfa)))",
    )
]
# `spin` counts down from 1,000.
HITS = 999
CONDITIONS = {
    "gdb's own": "break {} if n == 1",
    "a simple comparison": "hs break {} if n == 1",
    "in the sandbox": "hs break {} if odd n && n < 2",
}
_TIMED = "python import time; t = time.time(); gdb.execute({!r}); print('\\ntook', time.time() - t)"


def _in_gdb(folder, *commands):
    words = gdb_command([folder / "main"], f"cd {folder}", *commands)
    done = subprocess.run(
        list(map(str, words)),
        capture_output=True,
        text=True,
        env=environment(XDG_CACHE_HOME=PLUGIN_CACHE),
        stdin=subprocess.DEVNULL,
    )
    if "Error" in done.stderr or "<expression>" in done.stderr:
        raise RuntimeError(done.stderr)
    return list(map(float, re.findall(r"(?m)^took (\S+)", done.stdout)))


def _in_ghci(folder):
    """The seconds to load the program and reach the stop, and those of each expression."""
    flags = "--interactive -v0 -w -XHaskell98 -XCPP -isrc -ignore-dot-ghci src/Main.hs".split()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    times, start = [], time.perf_counter()
    with subprocess.Popen([toolchain("ghc-9.6"), *flags], cwd=folder, text=True, **streams) as ghci:
        for command in (f":break {STOP}\n:main {SCAN}\n:module + *AbsSyn", *EXPRESSIONS):
            print(f'{command}\nputStrLn "answered"', file=ghci.stdin, flush=True)
            while "answered" not in (line := ghci.stdout.readline()):
                if "error" in line or not line:
                    raise RuntimeError(f"GHCi: {line}{ghci.stdout.readline()}")
            times.append(time.perf_counter() - start)
            start = time.perf_counter()
        ghci.kill()
    return times[0], times[1:]


def _read_all(data):
    start = time.perf_counter()
    ours = ObjectFile(data, "")
    sections = range(int.from_bytes(data[60:62], "little"))  # e_shnum
    count = sum(len(list(ours.relocations(number))) for number in sections)
    middle, theirs = time.perf_counter(), ELFFile(io.BytesIO(data))
    symbols = theirs.get_section_by_name(".symtab")
    tables = [table for table in theirs.iter_sections() if table["sh_type"] == "SHT_RELA"]
    names = [
        symbols.get_symbol(row["r_info_sym"]).name for t in tables for row in t.iter_relocations()
    ]
    assert len(names) == count
    return middle - start, time.perf_counter() - middle


def run():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "alex")
        build_alex(folder, fun_ghc("9.6"), "-O0")
        start = f"break {STOP}", f"run {SCAN}"
        _in_gdb(folder, *start, "hs eval ()")  # This builds the evaluator.
        first, *warm = _in_gdb(
            folder, *start, *(_TIMED.format(f"hs eval {e}") for e in EXPRESSIONS)
        )
        (to_stop,) = _in_gdb(folder, start[0], _TIMED.format(start[1]))
        ghci_to_stop, (ghci_first, *ghci_warm) = _in_ghci(folder)
        report("run to the stop; peer: GHCi, which compiles too", to_stop, ghci_to_stop)
        report("the first expression; peer: GHCi", first, ghci_first)
        report("a later one, median; peer: GHCi", *map(statistics.median, (warm, ghci_warm)))
        hits, busy = {}, with_variables("probed_steps")
        for name, condition in CONDITIONS.items():
            line = busy.at("spin")
            setup = f"tbreak {line}", "run raises +RTS -V0", condition.format(line), "hs eval ()"
            hits[name] = _in_gdb(busy.folder, *setup, _TIMED.format("continue"))[0] / HITS
        for name in list(hits)[1:]:
            report(f"a hit of a condition: {name}; peer: gdb's own", hits[name], hits["gdb's own"])
        report(
            "read an object's relocations; peer: pyelftools",
            *_read_all((folder / "objects/DFA.o").read_bytes()),
        )

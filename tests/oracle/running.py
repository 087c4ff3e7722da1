"""Builds a seed's two programs, debugs the ordinary one, and judges what gdb showed."""

import fcntl
import json
import tempfile
from pathlib import Path

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.site_table import read_site_table
from tests.oracle.generator import generate
from tests.oracle.judge import MISSED, WRONG, Judge, read_events
from tests.oracle.variables import VariableJudge
from tests.support.building import BUILDS, ROOT, build, ghc_command, run
from tests.support.debugging import debug


def built_program(seed, program, traced, series, flags, with_variables=False):
    sources = BUILDS / "sources" / f"oracle-{seed}{'-traced' if traced else ''}"
    sources.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{sources}.lock", "w") as lock:  # Another process may be writing the same files.
        fcntl.flock(lock, fcntl.LOCK_EX)
        program.write(sources, traced)
        return build(sources, ghc_command(sources, series, flags, with_variables))


def _observed(built, call):
    with tempfile.TemporaryDirectory() as folder:
        driver = f"source {ROOT / 'tests/drivers/observing.py'}"
        outputs = debug(built, driver, f"python {call}, {folder!r})")
        assert (Path(folder) / "observed.json").exists(), outputs
        return json.loads((Path(folder) / "observed.json").read_text())


def _truth(seed, program):
    return read_events(run([built_program(seed, program, True, "9.6", "-O0").binary]))


def judge(seed, series, flags, with_variables=False):
    program = generate(seed)
    ordinary = built_program(seed, program, False, series, flags, with_variables)
    names = [each.path for each in program.functions]
    observed = _observed(ordinary, f"observe_all({names!r}")
    verdict = Judge(program, _truth(seed, program), observed, _is_debug_build(ordinary.binary))
    verdict.folder = ordinary.folder
    return verdict


def judge_variables(seed, series, flags, every_place=True):
    """With `every_place`, it also stops wherever any variable moves, or at every probe."""
    program = generate(seed)
    ordinary = built_program(seed, program, False, series, flags, with_variables=True)
    places = _every_place(ordinary.binary) if every_place else []
    observed = _observed(ordinary, f"observe_variables({list(program.lines)!r}, {places!r}")
    truth = _truth(seed, program)
    verdict = VariableJudge(program, truth, observed, _is_debug_build(ordinary.binary))
    verdict.folder = ordinary.folder
    return verdict


def run_name(seed, series, level, more, mode):
    return f"{mode} {series} -{level} seed {seed:02} {more}".strip()


def run_oracle(seed, series, level, more, mode):
    if mode.startswith("variables"):
        return judge_variables(seed, series, f"-{level} {more}".strip(), mode == "variables")
    # From GHC 9.2 on, only -g3 writes source notes, so the seeds take turns.
    debug_data = "" if mode == "fun-ghc" else "-g3" if seed % 2 else "-g"
    flags = f"{debug_data} -{level} {more}".strip()
    return judge(seed, series, flags, with_variables=mode == "fun-ghc")


def forbidden_faults(verdict):
    forbidden = WRONG + MISSED if verdict.is_debug_build else WRONG
    return [fault for fault in verdict.faults if fault[0] in forbidden]


def _records(binary):
    section = Elf(str(binary)).data(debug_fun.SECTION)
    return [section[at : at + size] for at, size in debug_fun.record_extents(section)]


def _is_debug_build(binary):
    return any(debug_fun.read_summary(record).has_probes for record in _records(binary))


def _every_place(binary):
    addresses = set()
    for record in _records(binary):
        if debug_fun.read_summary(record).has_probes:
            stubs = debug_fun.addresses_in(record)[0]
            addresses.update(stubs + site.offset for site in read_site_table(record).sites)
        else:
            rows = debug_fun.read_places(record).rows
            addresses.update(row.address for row in rows if row.locations)
    return sorted(addresses)

"""Builds a seed's two programs, debugs the ordinary one, and judges what gdb showed."""

import fcntl
import json
import tempfile
from pathlib import Path

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.readers import debug_fun
from tests.oracle.generator import generate
from tests.oracle.judge import Judge, read_events
from tests.oracle.variables import VariableJudge
from tests.support.building import BUILDS, ROOT, build, ghc_command, run
from tests.support.debugging import debug


def _built(seed, program, traced, series, flags, with_variables=False):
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
    return read_events(run([_built(seed, program, True, "9.6", "-O0").binary]))


def judge(seed, series, flags, with_variables=False):
    program = generate(seed)
    ordinary = _built(seed, program, False, series, flags, with_variables)
    names = [each.path for each in program.functions]
    verdict = Judge(program, _truth(seed, program), _observed(ordinary, f"observe_all({names!r}"))
    verdict.folder = ordinary.folder
    return verdict


def judge_variables(seed, series, flags, every_place=True):
    """With `every_place`, it also stops wherever any variable moves."""
    program = generate(seed)
    ordinary = _built(seed, program, False, series, flags, with_variables=True)
    places = _row_addresses(ordinary.binary) if every_place else []
    observed = _observed(ordinary, f"observe_variables({list(program.lines)!r}, {places!r}")
    verdict = VariableJudge(program, _truth(seed, program), observed)
    verdict.folder = ordinary.folder
    return verdict


def run_name(seed, series, level, more, mode):
    return f"{mode} {series} -{level} seed {seed:02} {more}".strip()


def run_oracle(seed, series, level, more, mode):
    if mode.startswith("variables"):
        return judge_variables(seed, series, f"-{level} {more}".strip(), mode == "variables")
    # From GHC 9.2 on, only -g3 writes source notes, so the seeds take turns.
    flags = f"{'-g3' if seed % 2 else '-g'} -{level} {more}".strip()
    return judge(seed, series, flags, with_variables=mode == "fun-ghc")


def _row_addresses(binary):
    section = Elf(str(binary)).data(debug_fun.SECTION)
    records = (section[at : at + size] for at, size in debug_fun.record_extents(section))
    places = map(debug_fun.read_places, records)
    return sorted({row.address for each in places for row in each.rows if row.locations})

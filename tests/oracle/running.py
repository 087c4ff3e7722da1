"""Builds a seed's two programs, debugs the ordinary one, and judges what gdb showed."""

import fcntl
import json
import tempfile
from pathlib import Path

from tests.oracle.generator import generate
from tests.oracle.judge import Judge, read_events
from tests.support.building import BUILDS, ROOT, build, ghc_command, run
from tests.support.debugging import debug


def _built(seed, program, traced, series, flags):
    sources = BUILDS / "sources" / f"oracle-{seed}{'-traced' if traced else ''}"
    sources.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{sources}.lock", "w") as lock:  # Another process may be writing the same files.
        fcntl.flock(lock, fcntl.LOCK_EX)
        program.write(sources, traced)
        return build(sources, ghc_command(sources, series, flags))


def judge(seed, series, flags):
    program = generate(seed)
    events = read_events(run([_built(seed, program, True, "9.6", "-O0").binary]))
    ordinary = _built(seed, program, False, series, flags)
    names = [each.path for each in program.functions]
    with tempfile.TemporaryDirectory() as folder:
        driver = f"source {ROOT / 'tests/drivers/observing.py'}"
        outputs = debug(ordinary, driver, f"python observe_all({names!r}, {folder!r})")
        assert (Path(folder) / "observed.json").exists(), outputs
        observed = json.loads((Path(folder) / "observed.json").read_text())
    verdict = Judge(program, events, observed)
    verdict.folder = ordinary.folder
    return verdict

"""From an edit of one line to the next stop, against a plain `-O0` rebuild.

The project has two packages: async, and one whose executable is async's test suite. Their
dependencies are installed already.
"""

import itertools
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from bench.measuring import medians, report
from tests.support.building import toolchain
from tests.support.projects import PROMPT, Workplace

TARGET = "suite"
EDITED = "async/Control/Concurrent/Async.hs"
OLD_LINE = "   var <- newEmptyTMVarIO\n"
SUITE = """\
cabal-version: 2.0
name: suite
version: 1
build-type: Simple
executable suite
  main-is: test-async.hs
  default-language: Haskell2010
  build-depends: base, async, stm, test-framework, test-framework-hunit, HUnit
"""


def _project(place, name):
    root = place.folder / name
    shutil.copytree(toolchain("source-async-9.0"), root / "async")
    shutil.copytree(root / "async/test", root / "suite")
    (root / "suite/suite.cabal").write_text(SUITE)
    settings = f"packages: async suite\npackage-dbs: {toolchain('frameworks-9.0')}\n"
    (root / "cabal.project").write_text(settings)
    return root


def _editor(root):
    """Return a function that changes what one line of the library computes."""
    text, numbers = (root / EDITED).read_text(), itertools.count()
    assert text.count(OLD_LINE) == 1
    new_line = "   var <- const newEmptyTMVarIO ({} :: Int)\n"
    return lambda: (root / EDITED).write_text(
        text.replace(OLD_LINE, new_line.format(next(numbers)))
    )


def _timed(edit, work):
    edit()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _until_stop(gdb, command):
    gdb.stdin.write(f"{command}\necho \\n{PROMPT}\\n\n")
    gdb.stdin.flush()
    lines = list(itertools.takewhile(lambda line: line != f"{PROMPT}\n", gdb.stdout))
    assert any("hit Breakpoint" in line or "Breakpoint 1, " in line for line in lines), lines


def run():
    with tempfile.TemporaryDirectory() as scratch:
        place = Workplace(Path(scratch))
        # Debian 12's cabal cannot be given a database of installed packages.
        place.variables["PATH"] = f"{toolchain('cabal-newest').parent}:{place.variables['PATH']}"
        ours, theirs = _project(place, "ours"), _project(place, "theirs")
        (theirs / "cabal.project.local").write_text("optimization: 0\n")
        plain = ["cabal", "build", TARGET]
        place.output(theirs, *plain)
        command = ["fun-debug", "-nx", TARGET, "--no-run", "-b", "Control.Concurrent.Async.wait"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=ours, env=place.variables, text=True, **pipes) as gdb:
            _until_stop(gdb, "run")
            edit_ours, edit_theirs = _editor(ours), _editor(theirs)
            times = medians(
                lambda: _timed(edit_ours, lambda: _until_stop(gdb, "hs rebuild\nrun")),
                lambda: _timed(edit_theirs, lambda: place.output(theirs, *plain)),
            )
            gdb.stdin.close()
        report("edit a library, hs rebuild and run to a stop, cabal", *times, at_most=1.8)

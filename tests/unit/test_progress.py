"""Progress goes to a terminal, and never into a pipe or a log."""

import subprocess
import sys

from tests.support.building import ROOT
from tests.support.terminal import Terminal

# Each kind of progress is due at once. The second waits for its first line, if it has a thread.
_WORK = """
import sys, threading
from gdb_ext.render import progress
progress._FIRST_AFTER = progress._THEN_EVERY = 0
said = threading.Event()
def say(text):
    print(text, file=sys.stderr)
    said.set()
with progress.announced("tracing", say):
    if threading.active_count() > 1:
        said.wait()
progress.Progress("indexing", say)(0.7)
progress.Meter(say, True, True).show(5, 2)
"""
_COMMAND = [sys.executable, "-c", _WORK]


def test_a_terminal_shows_progress():
    with Terminal() as terminal, subprocess.Popen(_COMMAND, cwd=ROOT, stderr=terminal.descriptor):
        shown = terminal.everything()
    for line in ("tracing: ", "indexing: 70%", "5 samples in 2 s"):
        assert line in shown


def test_a_pipe_gets_none():
    done = subprocess.run(_COMMAND, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")

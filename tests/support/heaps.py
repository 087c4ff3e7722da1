"""Runs the heap analysis, and reads its results."""

import contextlib
import json
import subprocess

from tests.support.debugging import eventually, inspect, session


@contextlib.contextmanager
def resting(built, *arguments):
    """A process that has printed its own count of live bytes, and that count."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([built.binary, *arguments], cwd=built.folder, **pipes) as process:
        try:
            count = int(process.stdout.readline())
            if "busy" not in arguments:
                eventually(lambda: state_of(process), lambda state: state == "S")
            yield process, count
        finally:
            process.kill()


def state_of(process):
    with open(f"/proc/{process.pid}/stat") as file:
        return file.read().rpartition(") ")[2][0]


def heap(*arguments, **variables):
    done = inspect("heap", "--json", *arguments, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def objects(report, name):
    return sum(row["objects"] for row in report["census"] if row["name"] == name)


def dump(process, path):
    session(["-p", str(process.pid)], f"gcore {path}", load=False)
    return path

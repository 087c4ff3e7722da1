import argparse
import collections
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.healthy.subjects import SUBJECTS
from tests.support.debugging import inspect


def problems_in_json(command, pid):
    done = inspect(command, "--json", "-p", pid, timeout=600)
    if not done.stdout:
        return None, done.stderr
    findings = json.loads(done.stdout)["findings"]
    return [finding["text"] for finding in findings if finding["is_problem"]], done.stderr


def problems_in_profile(command, pid):
    done = inspect(command, "-q", "-d", 1, "-p", pid)
    found = re.findall(r"(?m)^(?:Known|Inferred): (.*)", done.stdout)
    return (None if done.returncode else found), done.stderr


LOOKS = {"stacks": problems_in_json, "heap": problems_in_json, "profile": problems_in_profile}


@contextlib.contextmanager
def busy_machine():
    spin = [sys.executable, "-c", "while True: pass"]
    hogs = [subprocess.Popen(spin) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def looks_at(subject, commands):
    """Yield each command's problems. A program that has ended is started again."""
    pending = list(commands)
    while pending:
        with tempfile.TemporaryDirectory() as folder, subject(Path(folder)) as process:
            while pending and process.poll() is None:
                problems, errors = LOOKS[pending[-1]](pending[-1], process.pid)
                has_ended = process.poll() is not None or "has ended" in errors
                if problems is not None or not has_ended:
                    yield pending.pop(), problems, errors
            assert not process.poll(), f"{subject.__name__} ended with {process.returncode}"


def main():
    parser = argparse.ArgumentParser(prog="make healthy ARGS=")
    parser.add_argument("--only", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--machine", nargs="+", choices=("idle", "busy"), default=["idle", "busy"])
    for name, count in (("stacks", 25), ("heap", 5), ("profile", 8)):
        parser.add_argument(f"--{name}", type=int, default=count, help="looks at each program")
    chosen = parser.parse_args()
    rounds = max(getattr(chosen, name) for name in LOOKS)
    commands = [name for turn in range(rounds) for name in LOOKS if turn < getattr(chosen, name)]
    totals = collections.Counter()
    for machine in chosen.machine:
        for name in chosen.only:
            counts = collections.Counter()
            with busy_machine() if machine == "busy" else contextlib.nullcontext():
                for command, problems, errors in looks_at(SUBJECTS[name], commands):
                    counts[command] += 1
                    if problems is None:
                        counts["failed"] += 1
                        print(f"  {name}, {command} failed: {errors.strip()}", flush=True)
                    for problem in problems or ():
                        counts["findings"] += 1
                        print(f"  {name}, {command}: {problem}", flush=True)
            print(f"{name} on a machine that is {machine}: {dict(counts)}", flush=True)
            totals += counts
    print(f"in all: {dict(totals)}")
    return bool(totals["findings"] or totals["failed"])


sys.exit(main())

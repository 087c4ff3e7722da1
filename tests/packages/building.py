"""Builds a package in one of several ways, runs its suite, and measures both in CPU time."""

import functools
import hashlib
import re
import resource
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.building import BUILDS, fun_ghc, locked, toolchain
from tests.support.debugging import environment

PATIENCE = 120  # Seconds for one build or run.
_DURATION = re.compile(r" +\(\d+\.\d+s\)")


class FailureError(Exception):
    """A build or a run did not do what it must."""


class Outcome(NamedTuple):
    status: int
    output: str
    seconds: float


class Build(NamedTuple):
    folder: Path
    command: list
    messages: str  # What the compiler printed.


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(command, folder):
    before = _children_seconds()
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired as error:
        raise FailureError(f"{folder}: {error}") from None
    output = done.stdout.decode(errors="replace")
    return Outcome(done.returncode, output, _children_seconds() - before)


def plain_ghc(series):
    return [str(toolchain(f"ghc-{series}"))]


@functools.cache
def probing_ghc(series):
    """`fun-ghc`, with its plugin already built, so that no package pays for that."""
    folder = BUILDS / "packages" / f"first-{series}"
    with locked(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "Main.hs").write_text("main = pure ()\n")
        compile_in(folder, [*fun_ghc(series), "Main.hs"])
    return fun_ghc(series)


def compile_in(folder, command):
    outcome = timed(command, folder)
    if outcome.status:
        raise FailureError(f"{folder}: the build failed\n{outcome.output[-3000:]}")
    return outcome


def copy_sources(package, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(package.sources, folder)
    for name, edits in package.edits.items():
        text = (folder / name).read_text()
        for old, new in edits.items():
            if old not in text:
                raise FailureError(f"{package.name}: {name} no longer has {old!r}")
            text = text.replace(old, new)
        (folder / name).write_text(text)
    for name, text in package.added.items():
        (folder / name).write_text(text)


def build(package, compiler, flags="", added=None, make=compile_in):
    """Build the library and its suite as one program, `main`. Builds are kept between runs."""
    database = toolchain(f"frameworks-{package.series}")
    command = [*compiler, "-v0", "-O0", "-Wall", "-rtsopts", f"-package-db={database}"]
    command += ["-XHaskell2010", *package.inputs.split(), *flags.split()]
    command += ["-outputdir", "objects", "-o", "main"]
    recipe = repr((command, package.edits, package.added, added))
    digest = hashlib.sha1(recipe.encode()).hexdigest()[:12]
    folder = BUILDS / "packages" / f"{package.name}-{digest}"
    record = folder / "messages.txt"
    with locked(folder):
        if not record.exists():
            copy_sources(package, folder)
            for name, text in (added or {}).items():
                (folder / name).write_text(text)
            record.write_text(make(folder, command).output)
    return Build(folder, command, record.read_text())


def relink(built, name, flags):
    """Link the same objects into another program, beside `main`."""
    if not (built.folder / name).exists():
        compile_in(built.folder, [*built.command[:-1], name, *flags.split()])


def run_suite(package, built, is_slow=False, runtime_flags="", program="main"):
    """Run the suite. Its output is given without the durations that it prints."""
    command = [f"./{program}", *package.command_line(is_slow), "+RTS", *runtime_flags.split()]
    if package.written:
        (built.folder / package.written).unlink(missing_ok=True)
    outcome = timed(command, built.folder)
    output = _DURATION.sub("", outcome.output)
    if package.written and not outcome.status:
        output += (built.folder / package.written).read_text()
    return outcome._replace(output=output)

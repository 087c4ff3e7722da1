"""Builds the programs that the tests debug, with real compilers, and keeps them between runs."""

import ast
import contextlib
import fcntl
import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
BUILDS = (ROOT / "build").resolve() / "tests"  # As a compiler records it, if build/ is a link.
# Where `fun-ghc` keeps its plugin. Entries are named after their sources, so checkouts share it.
PLUGIN_CACHE = Path(
    os.environ.get("FUN_GDB_TOOLCHAINS") or Path.home() / ".cache/fun-gdb-toolchains", "plugins"
)
GHC_SERIES = ("9.0", "9.6", "9.10")
_ENTRY = (
    f"import sys; sys.path[0] = {str(ROOT)!r}; from gdb_ext.entry import main; sys.exit(main())"
)


class Simulated(str):
    """A series whose debug data is given the shape of 9.12's."""


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@functools.cache
def _locate(name):
    return subprocess.run([ROOT / "scripts/toolchain", name], capture_output=True, text=True)


def is_emulating():
    """Whether the tests' Haskell is built for AArch64, as `--processor aarch64` asks."""
    return os.environ.get("TESTED_PROCESSOR") == "aarch64"


def toolchain(name):
    found = _locate(f"arm64-{name}" if is_emulating() and name.startswith("ghc-") else name)
    if "needs micromamba" in found.stderr:  # Debian has no package of it to install.
        pytest.skip(found.stderr.strip())
    if found.returncode:
        missing(found.stderr.strip())
    return Path(found.stdout.strip())


@dataclass(frozen=True)
class Built:
    folder: Path

    @property
    def binary(self):
        return self.folder / "main"

    def line(self, mark):
        """The number of the line whose comment is `@mark`."""
        return int(self.at(mark).rpartition(":")[2])

    def at(self, mark):
        """`FILE:LINE` for the line whose comment is `@mark`."""
        (place,) = self._marks[mark]
        return place

    def mark_of(self, place):
        """The mark on a `FILE:LINE`, or else the place itself."""
        return next((mark for mark, places in self._marks.items() if place in places), place)

    @functools.cached_property
    def _marks(self):
        marks = {}
        for path in self.folder.rglob("*"):
            if path.suffix in (".hs", ".lhs", ".c", ".sml"):
                for number, line in enumerate(path.read_text().split("\n"), start=1):
                    for word in line.split():
                        if word.startswith("@") and len(word) > 1:
                            place = f"{path.relative_to(self.folder)}:{number}"
                            marks.setdefault(word[1:], []).append(place)
        return marks


def without_notice(stderr):
    """What a compiler printed, without the line about building the plugin or the evaluator."""
    return re.sub(r"(?m)^fun-g\w+: building (?:its plugin|the evaluator) .*\n?", "", stderr)


def arm_toolchain_of(binary):
    """The folder of the compiler that built a program. It has `run`, `gcc` and `root`."""
    is_newer = Path(binary).is_file() and b"GHC 9.10" in Path(binary).read_bytes()
    return toolchain("arm64-ghc-9.10" if is_newer else "arm64-ghc-9.6").parent


def runnable(command):
    """A command, with the emulator before it if it is for a program that the tests have built."""
    is_foreign = is_emulating() and Path(command[0]).name == "main"
    return [arm_toolchain_of(command[0]) / "run", *command] if is_foreign else command


def run(command, folder=None, **options):
    done = subprocess.run(runnable(command), cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    assert "fun-ghc:" not in without_notice(done.stderr), done.stderr
    return done.stdout


@contextlib.contextmanager
def locked(folder):
    """Keep the other test processes out of a folder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def build(sources, command):
    """Run `command`, which must write `main`, in a copy of the folder `sources`."""
    sources = PROGRAMS / sources
    digest = hashlib.sha1(repr(command).encode())
    for path in sorted(path for path in sources.rglob("*") if path.is_file()):
        digest.update(path.name.encode() + path.read_bytes())
    folder = BUILDS / f"{sources.name}-{digest.hexdigest()[:12]}"
    with locked(folder):
        if not (folder / ".built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(sources, folder)
            run(command, folder, env={**os.environ, "LC_ALL": "C.UTF-8"})
            (folder / ".built").touch()
    return Built(folder)


@functools.cache
def commands():
    """A folder with this checkout's three commands. An editable install has only copies of them."""
    python = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", _ENTRY])} "$@"\n'
    scripts = {path.name: path.read_text() for path in (ROOT / "bin").iterdir()}
    scripts["fun-gdb-python"] = python
    folder = BUILDS / f"bin-{hashlib.sha1(repr(sorted(scripts.items())).encode()).hexdigest()[:12]}"
    with locked(folder):
        folder.mkdir(exist_ok=True)
        for name, text in scripts.items():
            if not os.access(folder / name, os.X_OK):
                (folder / name).write_text(text)
                (folder / name).chmod(0o755)
    return folder


def _imported_from(paths):
    """Some files of the package, and all those that they import, directly or not."""
    found, pending = set(), list(paths)
    while pending:
        path = pending.pop()
        if path not in found and path.is_file():
            found.add(path)
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom):
                    module = ROOT.joinpath(*node.module.split("."))
                    pending.append(module.with_suffix(".py"))
                    pending += (module / f"{alias.name}.py" for alias in node.names)
    return found


@functools.cache
def _recorder_digest():
    recorder = ROOT / "gdb_ext/haskell/recorder"
    sources = _imported_from(recorder.rglob("*.py"))
    sources |= {*recorder.glob("plugin/**/*.hs"), *recorder.glob("runtime/*")}
    return hashlib.sha1(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()


def fun_ghc(series):
    """The command for `fun-ghc`. It changes when that does, so that programs are built again."""
    settings = {
        "GHC": toolchain(f"ghc-{series}"),
        "PYTHONPATH": ROOT,
        "XDG_CACHE_HOME": PLUGIN_CACHE,
        "FUN_GDB_TRACEBACK": _recorder_digest(),
    }
    program = commands() / "fun-ghc"
    return ["env", *(f"{name}={value}" for name, value in settings.items()), str(program)]


def ghc_command(sources, series, flags, with_variables=False):
    inputs = [path.name for pattern in ("Main.*hs", "*.c") for path in sources.glob(pattern)]
    compiler = fun_ghc(series) if with_variables else [str(toolchain(f"ghc-{series}"))]
    if isinstance(series, Simulated):
        compiler += ["-pgma", str(ROOT / "tests/drivers/assemble_as_ghc_9_12.py")]
    return [*compiler, "-v0", "-rtsopts", "-optc-g", *flags.split(), *sorted(inputs), "-o", "main"]


def haskell(name, series="9.6", flags="-g -O0"):
    """Build tests/programs/NAME."""
    return build(name, ghc_command(PROGRAMS / name, series, flags))


def with_variables(name, series="9.6", flags="-O0"):
    """Build tests/programs/NAME with `fun-ghc`."""
    return build(name, ghc_command(PROGRAMS / name, series, flags, with_variables=True))


def libraries(series):
    """The flag by which GHC finds aeson, vector and the like."""
    return f"-package-db={toolchain(f'libraries-{series}')}"

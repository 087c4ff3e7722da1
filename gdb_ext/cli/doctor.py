"""`fun-inspect doctor`: checks gdb, the cache and the compiler, or says what a binary lacks."""

from __future__ import annotations

import argparse
import shutil
import subprocess
from collections.abc import Iterable, Iterator

from gdb_ext import __version__
from gdb_ext.cli.launcher import gdb_program, source_line
from gdb_ext.cli.main import say
from gdb_ext.errors import InspectError
from gdb_ext.index import cache
from gdb_ext.languages import DECLARATIONS, language_named
from gdb_ext.model.language import Finding
from gdb_ext.render.style import finding_lines
from gdb_ext.targets.images import open_image

_TIMEOUT = 60
_PROBE = "python import sys; print('python', sys.version.split()[0])"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "binary", nargs="?", metavar="BINARY", help="a program or library to examine"
    )
    parser.epilog = (
        "The exit status is 1 if gdb cannot load the extension, or BINARY is not supported."
    )


def run(arguments: argparse.Namespace) -> int:
    debugger = _debugger()
    _print([Finding("fun-gdb", __version__), debugger, _cache()])
    _print(_binary(arguments.binary) if arguments.binary else _compilers())
    return 1 if debugger.advice else 0


def _print(findings: Iterable[Finding]) -> None:
    for line in finding_lines(findings):
        print(line, flush=True)


def _output(*command: str) -> str:
    """Return a command's standard output; empty if it cannot run or does not end."""
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


def _debugger() -> Finding:
    program = gdb_program()
    version = _output(program, "--version").partition("\n")[0]
    if not version:
        return Finding("gdb", f"{program} was not found", "install gdb, or name one in $GDB")
    prefix = DECLARATIONS[0].prefix  # Any language's commands show that the extension loads.
    answer = _output(
        program, "-nx", "-batch", "-ex", _PROBE, "-ex", source_line(), "-ex", f"help {prefix}"
    )
    if not answer.startswith("python "):
        return Finding("gdb", f"{version}, without Python", "install a gdb that has Python")
    text = f"{version}, with Python {answer.split()[1]}"
    if f"{prefix} bt" not in answer:
        return Finding("gdb", text, "use gdb 13 or later, with Python 3.10 or later")
    return Finding("gdb", text)


def _cache() -> Finding:
    folder = cache.directory()
    if cache.is_writable():
        return Finding("cache", folder)
    return Finding(
        "cache", f"{folder} cannot be written, so every start is slow", "set XDG_CACHE_HOME"
    )


def _compilers() -> Iterator[Finding]:
    if shutil.which("ghc"):
        yield Finding("ghc", _output("ghc", "--numeric-version").strip())
    else:
        yield Finding("ghc", "not on PATH; it is needed only to build programs")


def _binary(path: str) -> list[Finding]:
    image = open_image(path, say)
    if image.language is None:
        # Raises for another processor, which explains more than the error below.
        image.elf.architecture()
        raise InspectError(f"{path} was not built by a supported compiler")
    return [Finding("file", path), *language_named(image.language.name).findings(image)]

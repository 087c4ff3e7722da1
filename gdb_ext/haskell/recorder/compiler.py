"""Finds the real GHC, and what it says of itself. That is cached, since asking takes 50 ms."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import sys
from hashlib import sha256

from gdb_ext.haskell.recorder.workspace import read_file, write_file
from gdb_ext.haskell.versions import Series, series_numbered
from gdb_ext.index import cache
from gdb_ext.inherited import inherited


def find_ghc() -> str | None:
    """Return the real compiler, even if this program is also installed under its name."""
    name, ours = os.environ.get("GHC") or "ghc", os.path.realpath(sys.argv[0])
    for wanted in (name, "ghc"):
        folders = [""] if os.sep in wanted else os.get_exec_path()
        paths = list(filter(is_program, (os.path.join(folder, wanted) for folder in folders)))
        for path in paths:
            if os.path.realpath(path) != ours:
                return os.path.abspath(path)
        if not paths:
            break
    return None


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and not os.path.isdir(path)


def cache_folder() -> str:
    """Return where we keep what is made for each compiler. Nothing is evicted from it."""
    return os.path.join(cache.directory(), "compilers")


class Compiler:
    def __init__(self, path: str) -> None:
        self.path = path
        name = sha256(os.fsencode(f"{path} {_stamp(path)}")).hexdigest()[:24]
        self._cached = os.path.join(cache_folder(), f"info-{name}")
        self.identity = self._remembered() or self._asked()  # It changes when GHC is replaced.
        self.facts = _facts_in(self.identity)
        self.version = self.facts.get("Project version", "of an unknown version")
        self.target = self.facts.get("Target platform", "")

    @property
    def series(self) -> Series:
        number = re.match(r"(\d+)\.(\d+)", self.version)
        return series_numbered(*map(int, number.groups() if number else (0, 0)))

    @property
    def is_dynamic(self) -> bool:
        return self.facts.get("GHC Dynamic") == "YES"

    def c_compiler(self, *more_flags: str) -> list[str]:
        """Return the command with which GHC assembles and links, and the named settings' flags."""
        flags = (self.facts.get(setting, "") for setting in ("C compiler flags", *more_flags))
        return [self.facts["C compiler command"], *shlex.split(" ".join(flags))]

    def forget(self) -> None:
        """Ask again next time. A version manager's script may now run another compiler."""
        with contextlib.suppress(OSError):
            os.unlink(self._cached)

    def _remembered(self) -> str:
        try:
            identity = os.fsdecode(read_file(self._cached))
        except OSError:
            return ""
        return identity if identity == _identity(identity.partition("\n")[2]) else ""

    def _asked(self) -> str:
        import subprocess

        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        query = inherited().start([self.path, "--info"], **streams)
        identity = _identity(os.fsdecode(query.communicate()[0]))
        if not query.returncode:
            with contextlib.suppress(OSError):
                cache.make_directory()
                os.makedirs(cache_folder(), exist_ok=True)
                write_file(f"{self._cached}.{os.getpid()}", os.fsencode(identity))
                os.replace(f"{self._cached}.{os.getpid()}", self._cached)
        return identity


def _identity(info: str) -> str:
    settings = os.path.join(_facts_in(info).get("LibDir", ""), "settings")
    return f"{_stamp(settings)}\n{info}"


def _facts_in(info: str) -> dict[str, str]:
    return dict(re.findall(r'\("([^"]*)","([^"]*)"\)', info))


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"

"""Runs a function of this package in a new Python process.

`python_command` makes the command for every such process. `Helper` and `serve_as_helper` are
the two ends of one that does a single job, and reports its progress and its error.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import sys
from collections.abc import Callable

import gdb_ext
from gdb_ext.errors import export_error, import_error
from gdb_ext.parallel import how_it_ended, unnamed_file
from gdb_ext.text import decode

# A helper writes percentages as single bytes, and then one of these two. `_FAILED` is followed by
# the error, as JSON.
_DONE, _FAILED = b"\xfe", b"\xff"
# How an installed script names its interpreter. pip uses the first form for a path that is long or
# has a space.
_SCRIPT_INTERPRETER = re.compile(rb"""#!/bin/sh\n'''exec' ["']?(.+?)["']? (?:-E )?"\$0"|#!(\S+)""")


def python_command(
    module: str, function: str, with_packages: bool = False, prefers_installed: bool = False
) -> list[str]:
    """Return a command that calls a function. Words added to it become `sys.argv[1:]`.

    The child ignores the user's PYTHON variables. It imports this copy of the package, the standard
    library and, only `with_packages`, what is installed with the package.
    """
    steps = ["import sys", "sys.path.append(sys.argv.pop(1))"]
    if with_packages:
        steps += ["import site", "site.main()"]
    steps += [f"from {module} import {function}", f"{function}()"]
    flags = "-ISB" if sys.dont_write_bytecode and _is_in_gdb() else "-IS"
    root = os.path.dirname(os.path.abspath(gdb_ext.__path__[0]))
    installed = installed_python() if prefers_installed and _is_in_gdb() else ""
    return [installed or _interpreter(with_packages), flags, "-c", "; ".join(steps), root]


def _interpreter(with_packages: bool) -> str:
    """Return the running interpreter. gdb has only a library, and needs a substitute."""
    if not _is_in_gdb():
        return sys.executable
    if with_packages:
        return installed_python()
    return os.path.join(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))


def installed_python() -> str:
    """Return the interpreter that installed this package; empty if nothing has recorded that."""
    if gdb_ext.installed_python:
        return gdb_ext.installed_python
    from importlib.metadata import distributions

    for installed in distributions(name="fun-gdb", path=package_folders()):
        for file in installed.files or ():
            if file.name == "fun-gdb-python" and os.path.isfile(str(file.locate())):
                if named := _SCRIPT_INTERPRETER.match(file.read_binary()):
                    return os.fsdecode(named[1] or named[2])
    return ""


def package_folders() -> list[str]:
    """Return the folders in which to look for the packages that were installed with this one."""
    return [os.path.dirname(gdb_ext.__path__[0]), *gdb_ext.site_packages]


def _is_in_gdb() -> bool:
    return "gdb" in sys.modules


class Helper:
    """A process that calls `serve_as_helper`."""

    def __init__(self, command: list[str]) -> None:
        """Start the command. Raises OSError if that fails."""
        self.command = command
        reading, writing = os.pipe()
        self._messages = os.fdopen(reading, "rb", buffering=0)
        self._stderr = os.fdopen(unnamed_file(), "rb")
        streams = [
            (os.POSIX_SPAWN_DUP2, writing, 1),
            (os.POSIX_SPAWN_DUP2, self._stderr.fileno(), 2),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        ]
        try:
            self._child = os.posix_spawn(
                command[0], command, os.environ, file_actions=streams, setpgroup=0, setsigmask=()
            )
        finally:
            os.close(writing)

    def wait(self, progress: Callable[[float], None]) -> str:
        """Return "" if the job was done, or else how the process died. Raises the job's error."""
        received = b""
        try:
            while part := self._messages.read(1 << 16):
                received += part
                if _FAILED not in received and not part.endswith(_DONE):
                    progress(part[-1] / 100)
            self._stderr.seek(0)
            complaints = decode(self._stderr.read()).strip().splitlines()
        finally:
            status = self.end()  # It has finished its job, unless the user interrupted.
        if error := received.partition(_FAILED)[2]:
            raise import_error(*json.loads(error))
        if received.endswith(_DONE):
            return ""
        return f"failed: {complaints[-1]}" if complaints else how_it_ended(status)

    def end(self) -> int:
        """Kill the process, and return its status."""
        self._messages.close()
        self._stderr.close()
        with contextlib.suppress(OSError):
            os.killpg(self._child, signal.SIGKILL)
            return os.waitpid(self._child, 0)[1]
        return 0


def serve_as_helper(job: Callable[[], None]) -> None:
    """Do a job, and tell the `Helper` in the parent how it ended."""
    try:
        job()
        outcome = _DONE
    except Exception as error:  # The parent raises the error again.
        outcome = _FAILED + json.dumps(export_error(error)).encode()
    with open(1, "wb") as output:  # Once this is closed, the parent need not wait for our exit.
        output.write(outcome)


def progress_to_parent(start: int, end: int) -> Callable[[float], None]:
    """Return a helper's progress callback, for a stage between two percentages of its job."""

    def report(fraction: float) -> None:
        os.write(1, bytes([start + int((end - start) * fraction)]))

    return report

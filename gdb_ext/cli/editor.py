"""`fun-inspect editor`: what an editor's extension asks before it starts a session."""

from __future__ import annotations

import argparse
import json
import os
import subprocess

from gdb_ext.binary.elf import Elf
from gdb_ext.cli.launcher import gdb_program
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS
from gdb_ext.targets import procfs
from gdb_ext.text import decode, printable

_TIMEOUT = 60
_PROBE = "python import sys, gdb.dap; print('serves', sys.version_info >= (3, 10))"
_NEWER_GDB = (
    "Editors need gdb 14 or later, with Python 3.10 or later. Debian 13 and Ubuntu 24.04 have one, "
    "and on any Linux `micromamba create -p ~/gdb -c conda-forge gdb` puts one at ~/gdb/bin/gdb."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "question",
        choices=("check", "processes"),
        help="`check` fails, and says why, unless gdb speaks the Debug Adapter Protocol; "
        "`processes` prints, as JSON, those that run a supported program",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.question == "check":
        _check(gdb_program())
    else:
        print(json.dumps(_processes()))
    return 0


def _check(gdb: str) -> None:
    command = [gdb, "-nx", "-batch", "-ex", "show version", "-ex", _PROBE]
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_TIMEOUT
        )
    except OSError as error:
        raise InspectError(f"cannot run {gdb}: {error.strerror}. {_NEWER_GDB}") from None
    except subprocess.TimeoutExpired:
        raise InspectError(f"{gdb} does not answer") from None
    lines = decode(done.stdout).splitlines()
    if "serves True" not in lines:
        version = lines[0] if lines else gdb
        raise InspectError(f"{version} cannot serve an editor. {_NEWER_GDB}")


def _processes() -> list[dict[str, object]]:
    """Return the processes that we may look at and can debug, the highest id first."""
    found: list[dict[str, object]] = []
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc"))), reverse=True):
        try:
            elf = Elf(f"/proc/{pid}/exe")
            language = next((known for known in DECLARATIONS if known.detects(elf)), None)
        except InspectError:  # It has ended, or is another user's, or is the kernel's.
            continue
        if language is not None:
            words = decode(procfs.contents(f"/proc/{pid}/cmdline")).rstrip("\0").split("\0")
            command = [printable(word) for word in words]
            found.append({"pid": pid, "language": language.name, "command": command})
    return found

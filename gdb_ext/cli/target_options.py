"""Arguments that several commands share: the choice of a process or a core, and numbers."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable

from gdb_ext.cli.main import say
from gdb_ext.errors import InspectError
from gdb_ext.targets.core import Core


def whole_number(least: int, most: int) -> Callable[[str], int]:
    """Return an argparse type that accepts the decimal numbers from `least` to `most`."""

    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"expected a number from {least} to {most:,}")
        return int(text)

    return parse


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="BINARY CORE", help="a program, and a core dump of it")
    add("-p", "--pid", type=int, help="a running process, which is paused only briefly")
    add("--sysroot", metavar="DIR", help="for a core: the root under which its libraries are")


def open_core(arguments: argparse.Namespace) -> Core | None:
    """Check the arguments, and return the core that they name; None if they name a process."""
    if len(arguments.files) != (2 if arguments.pid is None else 0):
        raise InspectError("give either -p PID, or BINARY and CORE")
    if arguments.sysroot is not None and not arguments.files:
        raise InspectError("--sysroot is for a core; a process's own files are found without it")
    if arguments.sysroot is not None and not os.path.isdir(arguments.sysroot):
        raise InspectError(f"the sysroot {arguments.sysroot} is not a directory")
    if not arguments.files:
        return None
    binary, core = arguments.files
    return Core(binary, core, say, (arguments.sysroot or "").rstrip("/"))

"""`fun-inspect`: the commands that need no interactive debugger."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from gdb_ext import __version__
from gdb_ext.cli.messages import say
from gdb_ext.errors import InspectError, summarise, traceback_of

# Each is a module of this package with `add_arguments` and `run`, imported only when it is chosen.
COMMANDS = {
    "gdbinit": "print the line that loads the extension, for ~/.gdbinit",
    "doctor": "report what was found, what is missing, and the flag that supplies it",
    "stacks": "print every thread's stack, and explain a hang",
    "demangle": "turn GHC's symbols into source names, in arguments or as a filter",
    "addr2line": "turn addresses into source names and lines, as binutils' addr2line does",
    "specialisations": "list the copies that GHC's optimiser made of each function",
    "profile": "sample the stacks of a running program, and show where its time goes",
}
_SPELLINGS = {"specializations": "specialisations"}


def build_parser(chosen: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fun-inspect", description="Inspect compiled functional programs."
    )
    parser.add_argument("--version", action="version", version=f"fun-gdb {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name in chosen:
            module = import_module(f"gdb_ext.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main() -> int:
    words = sys.argv[1:]
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    words[:1] = [_SPELLINGS.get(word, word) for word in words[:1]]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser(words[:1]).parse_args(words)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except InspectError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except OSError as error:  # Such as a full disk.
        _discard_output()
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror))
        return 1
    except Exception as error:
        return _report_bug(error)
    return status


def _discard_output() -> None:
    """Drop buffered output. Python would otherwise try to write it again at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report_bug(error: Exception) -> int:
    if os.environ.get("FUN_GDB_TRACEBACK"):
        print(traceback_of(error), end="", file=sys.stderr)
    say(f"internal error ({summarise(error)}); FUN_GDB_TRACEBACK=1 shows the traceback")
    return os.EX_SOFTWARE

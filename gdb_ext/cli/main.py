"""`fun-inspect`: the commands that need no interactive debugger."""

from __future__ import annotations

import io
import os
import sys

from gdb_ext import __version__
from gdb_ext.text import printable

# Other modules are imported beneath `main`, so that Ctrl-C during a slow import is caught.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from collections.abc import Sequence

# A command is a module of this folder with `add_arguments` and `run`, imported only when chosen.
COMMANDS = {
    "gdbinit": "print the line that loads the extension, for ~/.gdbinit",
    "doctor": "report what was found, what is missing, and the flag that supplies it",
    "stacks": "print every thread's stack, and explain a hang",
    "heap": "say what fills the heap, and who holds it",
    "demangle": "turn GHC's symbols into source names, in arguments or as a filter",
    "addr2line": "turn addresses into source names and lines, as binutils' addr2line does",
    "specialisations": "list the copies that GHC's optimiser made of each function",
    "profile": "sample the stacks of a running program, and show where its time goes",
    "editor": "check that gdb can serve an editor, or list the processes to attach to",
}
_INTERRUPTED, _CLOSED_PIPE = 130, 141  # What a shell gives for SIGINT and SIGPIPE.
_SPELLINGS = {"specializations": "specialisations"}


def say(message: str) -> None:
    """Print an error, a warning or progress on standard error."""
    print(f"fun-inspect: {printable(message)}", file=sys.stderr)


def build_parser(chosen: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and knows the arguments of the `chosen` ones."""
    import argparse
    from importlib import import_module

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
    try:
        return _report_errors()
    except KeyboardInterrupt:
        _discard_output()
        os.write(2, b"fun-inspect: interrupted\n")
        return _INTERRUPTED


def _report_errors() -> int:
    """Run the command and return its exit status. Any error becomes a one-line message."""
    from gdb_ext.errors import InspectError

    try:
        try:
            return _run(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except InspectError as error:
        say(str(error))
        return 1
    except OSError as error:  # Such as a full disk.
        _discard_output()
        say(f"{error.filename or 'cannot write the output'}: {error.strerror}")
        return _CLOSED_PIPE if isinstance(error, BrokenPipeError) else 1
    except MemoryError:
        pass  # Reported below, once dropping the exception has freed some memory.
    except Exception as error:
        return _report_bug(error)
    say("there is not enough memory to go on")
    return 1


def _run(words: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    words[:1] = [_SPELLINGS.get(word, word) for word in words[:1]]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if words[:1] == ["addr2line"]:
        # With an optional value, argparse would take the address after a bare --demangle for it.
        words = [word.replace("--demangle=", "--style-of-demangling=", 1) for word in words]
    arguments = build_parser(words[:1]).parse_args(words)
    status: int = arguments.run(arguments)
    return status


def _discard_output() -> None:
    """Drop buffered output. Python would otherwise try to write it again at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report_bug(error: Exception) -> int:
    from gdb_ext.errors import summarise, traceback_of

    if os.environ.get("FUN_GDB_TRACEBACK"):
        print(traceback_of(error), end="", file=sys.stderr)
    say(f"internal error ({summarise(error)}); FUN_GDB_TRACEBACK=1 shows the traceback")
    return os.EX_SOFTWARE

"""`fun-inspect`: the commands that need no interactive debugger."""

from __future__ import annotations

import io
import sys

from gdb_ext import __version__
from gdb_ext.cli.errors import reporting_errors, say_as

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
    "allocations": "name the lines whose blocks from malloc are not freed",
    "demangle": "turn GHC's symbols into source names, in arguments or as a filter",
    "addr2line": "turn addresses into source names and lines, as binutils' addr2line does",
    "specialisations": "list the copies that GHC's optimiser made of each function",
    "profile": "sample the stacks of a running program, and show where its time goes",
    "editor": "check that gdb can serve an editor, or list the processes to attach to",
}
_PROGRAM = "fun-inspect"
_SPELLINGS = {"specializations": "specialisations"}
say = say_as(_PROGRAM)


def build_parser(chosen: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and knows the arguments of the `chosen` ones."""
    import argparse
    from importlib import import_module

    parser = argparse.ArgumentParser(
        prog=_PROGRAM, description="Inspect compiled functional programs."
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
    return reporting_errors(_PROGRAM, lambda: _run(sys.argv[1:]))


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

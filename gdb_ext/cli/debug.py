"""`fun-debug`: makes a debug build of a project's target or of a file, and starts gdb on it."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import NoReturn

from gdb_ext import __version__
from gdb_ext.cli import launcher
from gdb_ext.cli.errors import reporting_errors, say_as
from gdb_ext.errors import InspectError
from gdb_ext.haskell.declaration import HASKELL
from gdb_ext.haskell.projects.builds import Request, SeveralTargetsError
from gdb_ext.haskell.projects.project import Options
from gdb_ext.haskell.projects.tools import require
from gdb_ext.model.launch import SEVERAL_TARGETS, Launch
from gdb_ext.text import printable

_PROGRAM = "fun-debug"
_GDB_FLAGS = ("-batch", "-nx", "-tui", "-q")
_GDB_OPTIONS = {"-ex": "COMMAND", "-iex": "COMMAND", "-x": "FILE", "-i": "INTERPRETER"}
say = say_as(_PROGRAM)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InspectError(f"{message}; see {_PROGRAM} --help")


class _ForGdb(argparse.Action):
    """Keeps gdb's options in the order in which they were given."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        namespace.for_gdb = [*namespace.for_gdb, flag, *([value] if self.nargs != 0 else [])]


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=_PROGRAM,
        usage="%(prog)s [OPTION...] [TARGET | FILE.hs] [-- ARGUMENT...]",
        description="Make a debug build of a cabal or Stack target, or of a file, and start gdb.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("target", nargs="?", default="", metavar="TARGET | FILE.hs", help="what to debug")
    add(
        "-b",
        "--break",
        dest="breaks",
        action="append",
        default=[],
        metavar="LOCATION",
        help="set a breakpoint, and run to it",
    )
    add("--call", metavar="EXPR", help="start from an expression in a library or a file")
    add(
        "--with",
        dest="dependencies",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="build this dependency for debugging too",
    )
    add("--input", metavar="FILE", help="give the program this file as its standard input")
    add("--no-run", action="store_true", help="wait at gdb's prompt, whatever the target is")
    for tool in ("cabal", "stack"):
        add(f"--{tool}", dest="tool", action="store_const", const=tool, help=f"build with {tool}")
    for name, receiver in (("ghc", "GHC, for the project's own code"), ("tool", "cabal or Stack")):
        text = f"pass a flag to {receiver}"
        add(f"--{name}-option", action="append", default=[], metavar="FLAG", help=text)
    add("--list", action="store_true", help="only list the targets that fit")
    add("--json", action="store_true", help="only build, and print how to run the program")
    add("--version", action="version", version=f"fun-gdb {__version__}")
    group = parser.add_argument_group("gdb's own options")
    for flag in _GDB_FLAGS:
        group.add_argument(flag, f"-{flag}", action=_ForGdb, nargs=0)
    for flag, value in _GDB_OPTIONS.items():
        group.add_argument(flag, action=_ForGdb, metavar=value)
    parser.set_defaults(for_gdb=[])
    return parser


def main() -> int:
    return reporting_errors(_PROGRAM, _run)


def script() -> None:
    """Be the command, in a process that gdb has started."""
    sys.exit(main())


def _run() -> int:
    words, arguments = sys.argv[1:], []
    if "--" in words:
        words, arguments = words[: words.index("--")], words[words.index("--") + 1 :]
    chosen, unknown = build_parser().parse_known_args(words)
    if unknown:
        raise InspectError(f"unknown argument {unknown[0]}; the program's own go after --")
    if chosen.input and not os.path.exists(chosen.input):
        raise InspectError(f"there is no file {chosen.input}")
    options = Options(*map(tuple, (chosen.dependencies, chosen.ghc_option, chosen.tool_option)))
    request = Request(chosen.target, chosen.call, chosen.tool or "", options)
    if chosen.list:
        print("\n".join(map(printable, request.choices())))
        return 0
    if not chosen.json:
        # Nobody should wait for a build to hear of this.
        require(launcher.gdb_program(), "is needed; install gdb or set GDB")
        if os.isatty(1) and not os.isatty(0) and not {"-batch", "--batch"} & {*chosen.for_gdb}:
            say("gdb reads its commands from standard input; --input FILE gives the program's")
    try:
        launch = request.build(say)
    except SeveralTargetsError as error:
        if chosen.json:
            print(json.dumps({"targets": error.names}))
        say(f"{error}:")
        print("".join(f"  {printable(name)}\n" for name in error.names), end="", file=sys.stderr)
        return SEVERAL_TARGETS
    launch = launch._replace(arguments=[*launch.arguments, *arguments])
    if chosen.json:
        print(json.dumps(launch._asdict()))
        return 0
    return launcher.become_gdb(_gdb_arguments(chosen, words, launch))


def _gdb_arguments(chosen: argparse.Namespace, words: list[str], launch: Launch) -> list[str]:
    file = os.path.realpath(chosen.target) if os.path.isfile(chosen.target) else ""
    locations = [
        f"'{file}':{place}" if place.isdecimal() and file else place for place in chosen.breaks
    ]
    commands = []
    if launch.kind == "test":
        commands.append(f"{HASKELL.prefix} catch -failure")
    elif launch.start and not locations:
        commands.append(f"tbreak {launch.start}")
    has_script = "-ex" in chosen.for_gdb or "-x" in chosen.for_gdb or "-i" in chosen.for_gdb
    should_run = bool(commands or locations) and not (chosen.no_run or has_script)
    given_input = os.path.abspath(chosen.input) if chosen.input else ""
    record = words, os.getcwd(), launch._asdict()
    start = "__import__('importlib').import_module('gdb_ext.debugger.first_run').start"
    ours = ["-ex", f"python {start}{(record, locations, commands, given_input, should_run)!a}"]
    # gdb would say that a debug build has no debugging symbols, as it looks only for DWARF.
    quiet = ["-iex", "set print symbol-loading off", "-ex", "set print symbol-loading full"]
    return ["-q", *quiet, *ours, *chosen.for_gdb, "--args", launch.program, *launch.arguments]

"""`fun-inspect allocations`: attaches gdb to a process, and runs `hs allocations` in it."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import subprocess

from gdb_ext.cli.launcher import gdb_program, installation_line, source_line
from gdb_ext.cli.main import say
from gdb_ext.cli.target_options import whole_number
from gdb_ext.errors import InspectError
from gdb_ext.inherited import inherited
from gdb_ext.languages import declaration_named, languages_in
from gdb_ext.targets.live import LiveProcess
from gdb_ext.text import decode

_START, _END = "<<start>>", "<<end>>"
_SETTINGS = (
    "set print thread-events off",
    "set print inferior-events off",
    "set width 0",
    # The program's signals reach it as if gdb were not there.
    "handle all nostop noprint pass",
    "handle SIGINT nostop noprint pass",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-p", "--pid", type=whole_number(1, 1 << 30), required=True, help="a running process")
    add(
        "-d",
        "--duration",
        type=whole_number(1, 86400),
        default=4,
        metavar="SECONDS",
        help="how long to watch (4)",
    )
    parser.epilog = "This runs gdb, and each call of malloc or free then takes a few milliseconds."


def run(arguments: argparse.Namespace) -> int:
    process = LiveProcess(arguments.pid, say)
    languages = languages_in(process.program())
    if not languages:
        raise InspectError("that program was not built by a supported compiler")
    if process.tracer_of(process.pid):
        raise process.refusal(process.pid, PermissionError())
    verb = f"{declaration_named(languages[0].name).prefix} allocations {arguments.duration}"
    command = [gdb_program(), "-nx", "-q", "-batch", "-p", str(process.pid)]
    for line in (installation_line(), source_line(), *_SETTINGS):
        command += ["-iex", line]
    command += ["-ex", f"echo {_START}", "-ex", verb, "-ex", f"echo {_END}"]
    before, _, rest = _output_of(command, process.pid).partition(_START)
    report = rest.partition(_END)[0].strip()
    if not report or ("\n" not in report and "did not call" not in report):
        refusal = next((line for line in before.splitlines() if line.startswith("ptrace:")), "")
        raise InspectError(refusal or report or "gdb has ended without a report")
    print(report)
    return 0


def _output_of(command: list[str], pid: int) -> str:
    """Run gdb in a session of its own, so that it lives to take its breakpoints out again."""
    try:
        debugger = inherited().start(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        advice = "install gdb or set GDB"
        raise InspectError(f"cannot run {command[0]}: {error.strerror}; {advice}") from None

    def end_early(number: int, frame: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGURG)  # The command stops at this, and the program ignores it.

    signal.signal(signal.SIGINT, end_early)
    return decode(debugger.communicate()[0])

"""Drives real gdb, and reads what it prints."""

import contextlib
import os
import re
import subprocess
import sys
import time
from typing import NamedTuple

from gdb_ext.cli.launcher import installation_line
from tests.support import arm
from tests.support.building import BUILDS, ROOT, is_emulating

SOURCE = f"source {ROOT / 'gdb_ext/load.py'}"
LOAD = f"{installation_line()}; gdb.execute({SOURCE!a})"  # What `fun-gdb` gives, as one command.
PATIENCE = int(os.environ.get("PATIENCE", 240))  # Seconds for one run of gdb.
_SEPARATOR = "<<next command>>"
# Before 14, gdb expects one size of a core's vector registers. AMD's is smaller, and AMX's larger.
_NOISE = re.compile(
    r"^(\[Thread debugging|Using host libthread_db|\[Switching to [^H]|\[Inferior 1 .* detached|"
    r"qemu-aarch64: QEMU: Terminated via GDBstub|"
    r"warning: (?:Section|Unexpected size of section) `\.reg-xstate).*\n",
    re.M,
)
_FRAME = re.compile(
    r"^#(\d+) +(?:0x[0-9a-f]+ in )?(.+?)(?: \((?:\)|[\w']+=.*?\)))(?: at (.+))?(?: from .*)?$"
)
_FAST_FRAME = re.compile(r"^#(\d+) +(.+?)(?: at (.+?):\(?(\d+)\S*)?(?: \[[a-z ]+\])?$")


def gdb_program():
    return os.environ.get("GDB", "gdb")


def environment(**overrides):
    fixed = {"XDG_CACHE_HOME": str(BUILDS / "cache"), "LC_ALL": "C.UTF-8", "DEBUGINFOD_URLS": ""}
    fixed["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package is not compiled on every start.
    return {**os.environ, **fixed, **{name: str(value) for name, value in overrides.items()}}


def assert_no_traceback(output):
    for sign in (
        "Traceback",
        "Python Exception",
        "internal error",
        "internal-error",
        "Fatal signal",
    ):
        assert sign not in output, output[max(output.find(sign) - 500, 0) :][:3000]


class Session(NamedTuple):
    start: str  # What was printed before the first command.
    outputs: list


def session(
    target, *commands, load=True, gdb=None, timeout=PATIENCE, expects_bugs=False, **variables
):
    """Run commands on a built program, a path, or a list of gdb's arguments."""
    target = getattr(target, "binary", target)
    arguments = [gdb or gdb_program(), "-nx", "-q", "-batch"]
    if is_emulating():
        arguments[0] = "gdb-multiarch"
        arguments += arm.gdb_arguments(target)
    for setting in ("python print-stack full", "print thread-events off", "width 0", "confirm off"):
        arguments += ["-iex", f"set {setting}"]
    arguments += ["-iex", LOAD] if load else []
    for command in commands:
        arguments += ["-ex", f"echo {_SEPARATOR}", "-ex", command]
    arguments += target if isinstance(target, list) else [target]
    done = subprocess.run(
        arguments,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment(**variables),
        timeout=timeout,
    )
    output = _NOISE.sub(
        "", done.stdout.decode(errors="replace").replace(_SEPARATOR, _SEPARATOR + "\n")
    )
    if not expects_bugs:
        assert_no_traceback(output)
    start, *outputs = (part.strip("\n") for part in output.split(_SEPARATOR))
    assert len(outputs) == len(commands), output
    return Session(start, outputs)


def debug(target, *commands, **options):
    """What each command printed."""
    return session(target, *commands, **options).outputs


class Frame(NamedTuple):
    name: str
    place: str  # FILE:LINE, or empty.


def frames(backtrace):
    """The frames in the output of `bt`."""
    found = (_FRAME.match(line) for line in backtrace.splitlines() if line.startswith("#"))
    return [Frame(match[2], match[3] or "") for match in found]


def fast_frames(backtrace):
    """The frames in the output of `hs bt` or `sml bt`."""
    found = (_FAST_FRAME.match(line) for line in backtrace.splitlines() if line.startswith("#"))
    return [Frame(match[2], f"{match[3]}:{match[4]}" if match[3] else "") for match in found]


def names(trace):
    return [frame.name for frame in trace]


def inspect(*arguments, stdin="", timeout=120, package_root=ROOT, **variables):
    """Run fun-inspect."""
    done = subprocess.run(
        inspect_command(*arguments),
        input=stdin,
        cwd=None if package_root == ROOT else package_root,
        capture_output=True,
        text=True,
        env=environment(PYTHONPATH=package_root, **variables),
        timeout=timeout,
    )
    if package_root == ROOT:  # Any other is a copy with a bug planted in it.
        assert_no_traceback(done.stderr)
    return done


def inspect_command(*arguments):
    program = "import sys; from gdb_ext.cli.main import main; sys.exit(main())"
    return [sys.executable, "-c", program, *map(str, arguments)]


def eventually(produce, is_ready):
    """A hang takes a moment to set in."""
    for _ in range(100):
        if is_ready(result := produce()):
            break
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def running(built, *arguments):
    """A process of the program, once it has printed its first line."""
    command = [built.binary, *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()

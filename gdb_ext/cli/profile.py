"""`fun-inspect profile`: starts or attaches to a program, records it, and writes the results."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Callable

from gdb_ext.binary.elf import Elf
from gdb_ext.cli.main import say
from gdb_ext.cli.target_options import whole_number
from gdb_ext.errors import InspectError
from gdb_ext.inherited import inherited
from gdb_ext.languages import language_of, short_names
from gdb_ext.profiler.counting import Profile
from gdb_ext.profiler.followed import Followed
from gdb_ext.profiler.formats import flame_graph, folded, speedscope
from gdb_ext.profiler.recording import Recording, stop_signals
from gdb_ext.profiler.results import Results
from gdb_ext.profiler.sampler import Samples
from gdb_ext.render.progress import Meter, Progress
from gdb_ext.targets.images import open_image
from gdb_ext.targets.live import ProcessEndedError

# SI_KERNEL: the terminal sent the signal, so the program has received it too.
_FROM_TERMINAL = 0x80
_NOT_FOUND, _NOT_RUNNABLE = 127, 126
_FORMATS: dict[str, tuple[str, Callable[[Profile, str], str]]] = {
    "svg": ("a flame graph", flame_graph),
    "folded": ("folded stacks", lambda profile, title: folded(profile)),
    "speedscope": ("JSON for speedscope", speedscope),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- PROGRAM [ARGUMENT ...]\n       %(prog)s [OPTIONS] -p PID"
    add = parser.add_argument
    add("program", nargs=argparse.REMAINDER, metavar="PROGRAM", help="the command to run")
    add(
        "-p",
        "--pid",
        type=whole_number(1, 1 << 30),
        help="sample a process that is already running",
    )
    add("-d", "--duration", type=_seconds, default=math.inf, metavar="SECONDS", help="then stop")
    add("-r", "--rate", type=whole_number(1, 1000), default=100, metavar="HZ", help="default: 100")
    add(
        "--depth",
        type=whole_number(1, 10**7),
        default=500,
        metavar="N",
        help="read the innermost N frames of each stack (500)",
    )
    add(
        "--top",
        type=whole_number(1, 10**9),
        default=10,
        metavar="N",
        help="how many rows to show by self time, and by total (10)",
    )
    threaded = short_names("or", with_threads=True)
    add("--wall", action="store_true", help=f"sample every {threaded} thread, the waiting ones too")
    add("--no-children", action="store_true", help="do not follow child processes")
    add("--by-label", action="store_true", help="in the files below, put stacks under their labels")
    add("-o", "--output", metavar="FILE", help="write the summary there")
    for name, (what, _) in _FORMATS.items():
        add(f"--{name}", metavar="FILE", help=f"also write {what}")
    add("-q", "--quiet", action="store_true", help="print only the summary, and errors")
    parser.epilog = (
        "A PROGRAM keeps standard output and gives its exit status, so the summary goes to "
        "standard error. With -p it goes to standard output."
    )


def _seconds(text: str) -> float:
    try:
        if (seconds := float(text)) > 0:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("expected a positive number of seconds")


def run(arguments: argparse.Namespace) -> int:
    command = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if bool(command) == bool(arguments.pid):
        raise InspectError("give either a program to run, after --, or -p PID")
    for name in ("output", *_FORMATS):
        if (path := getattr(arguments, name)) is not None:
            _require_writable(path)
    return _profile_command(arguments, command) if command else _profile_process(arguments)


def _require_writable(path: str) -> None:
    """Check an output path before the run, so that a recording is not lost after it."""
    folder = os.path.dirname(path) or "."
    if not path or os.path.isdir(path) or not os.path.isdir(folder):
        raise InspectError(f'cannot write "{path}": it is not a file in a folder that exists')
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise InspectError(f'cannot write "{path}": permission denied')


def _notifier(arguments: argparse.Namespace) -> Callable[[str], None]:
    """Return the function that prints the messages which --quiet suppresses."""
    return (lambda message: None) if arguments.quiet else say


def _recording(arguments: argparse.Namespace, shares_terminal: bool) -> Recording:
    meter = Meter(say, not arguments.quiet, shares_terminal)
    return Recording(arguments.rate, arguments.wall, arguments.duration, meter)


def _followed(arguments: argparse.Namespace, pid: int, is_ours: bool) -> Followed:
    samples = Samples(arguments.depth)
    return Followed(pid, samples, _notifier(arguments), is_ours, not arguments.no_children)


def _profile_process(arguments: argparse.Namespace) -> int:
    followed = _followed(arguments, arguments.pid, is_ours=False)
    process = followed.first.process
    title = f"{process.thread_name(process.pid)}, process {process.pid}"
    followed.first.refresh()
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
    recording = _recording(arguments, shares_terminal=False)
    recording.run(followed)
    if recording.error and not followed.samples.counts:
        raise recording.error
    if recording.has_ended:
        _notifier(arguments)(f"process {process.pid} has ended")
    return 0 if _report(arguments, recording, title) else 1


def _prepare(arguments: argparse.Namespace, name: str) -> None:
    """Index a program before it starts, or it would be held at its first sample for that long."""
    if path := shutil.which(name):
        with contextlib.suppress(InspectError):  # The program may be a script.
            open_image(path, _notifier(arguments))
            if language := language_of(Elf(path)):
                language.profiling(arguments.depth)  # This imports the code that samples need.


def _profile_command(arguments: argparse.Namespace, command: list[str]) -> int:
    _prepare(arguments, command[0])
    original = inherited()
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
    try:
        program = original.start(command)
    except (OSError, ValueError) as error:
        say(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    child = program.pid
    recording = _recording(arguments, shares_terminal=sys.stdout.isatty())
    status = None
    try:
        followed = _followed(arguments, child, is_ours=True)
    except ProcessEndedError:
        pass
    else:
        recording.run(followed)
        status = followed.first.process.exit_status
    if status is None and recording.interruption:
        _pass_on(recording.interruption, child)
    is_whole = _report(arguments, recording, shlex.join(command))
    code = os.waitstatus_to_exitcode(_wait_for(child) if status is None else status)
    program.returncode = code
    if code < 0:
        if not recording.interruption:
            say(f"{command[0]} was ended by a signal: {signal.strsignal(-code)}")
        return 128 - code  # As a shell reports a signal.
    if code == 0 and not is_whole:
        return 1
    return code


def _pass_on(received: signal.struct_siginfo, child: int) -> None:
    """Send the program a signal that ends the recording, unless it has had that signal too."""
    if received.si_signo in stop_signals() and received.si_code != _FROM_TERMINAL:
        os.kill(child, received.si_signo)


def _wait_for(child: int) -> int:
    """Return the program's wait status once it ends. Signals are passed on meanwhile."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended and not os.WIFSTOPPED(status):
            return status
        _pass_on(signal.sigwaitinfo([signal.SIGCHLD, *stop_signals()]), child)


def _report(arguments: argparse.Namespace, recording: Recording, title: str) -> bool:
    """Write all that was asked for, and return whether nothing went wrong."""
    is_whole = recording.error is None
    if recording.error:
        say(str(recording.error))
    progress = Progress("naming the frames", _notifier(arguments))
    results = Results(recording, progress, arguments.by_label)
    summary = "".join(f"{line}\n" for line in results.summary(title, arguments.top))
    files = [(arguments.output, summary)] if arguments.output else []
    for name, (_, render) in _FORMATS.items():
        if path := getattr(arguments, name):
            files.append((path, render(results.whole, title)))
    for path, text in files:
        try:
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            say(f'cannot write "{path}": {error.strerror}')
            is_whole = False
    if not arguments.output:
        print(summary, end="", file=sys.stdout if arguments.pid else sys.stderr, flush=True)
    return is_whole

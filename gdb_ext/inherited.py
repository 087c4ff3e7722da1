"""Starts other programs with the environment and signals that the user gave to us.

Python changes both as it starts: it sets LC_CTYPE in the C locale (PEP 538), and ignores SIGPIPE
and SIGXFSZ. The script bin/fun-gdb records what they were.
"""

from __future__ import annotations

import binascii
import os
import signal
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

if TYPE_CHECKING:
    import subprocess

SIGNALS_VARIABLE = "FUN_GDB_START_SIGNALS"  # The fields SigBlk and SigIgn of /proc/PID/status.
_PREFIX = "FUN_GDB_START_"  # Followed by a number: one part of the environment, in base64.
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class Inherited(NamedTuple):
    environment: dict[bytes, bytes]
    blocked: set[int]
    ignored: dict[int, bool]  # Only for the signals that Python or we may ignore or stop ignoring.

    def become(self, command: list[str]) -> NoReturn:
        """Replace this process with a command."""
        self._restore_signals()
        os.execvpe(command[0], command, self.environment)

    def start(self, command: list[str], **options: Any) -> subprocess.Popen[Any]:
        """Start a command as a child. The options are those of `Popen`."""
        import subprocess

        # Ignoring SIGCHLD loses the exit status. Within gdb, it has a handler that must stay.
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # posix_spawn will not do: glibc's leaves its own two signals ignored in the child.
        return subprocess.Popen(
            command,
            env=self.environment,
            close_fds=False,
            restore_signals=False,
            preexec_fn=self._restore_signals,
            **options,
        )

    def adopt_signals(self, masks: str) -> None:
        """Pass on another process's signals from now on, given its value of `SIGNALS_VARIABLE`."""
        if masks:
            blocked, ignored = map(_signals_in, masks.split())
            self.blocked.clear()
            self.blocked.update(blocked)
            changeable = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
            self.ignored.update((number, number in ignored) for number in changeable)

    def _restore_signals(self) -> None:
        for number, is_ignored in self.ignored.items():
            signal.signal(number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.blocked)


@cache
def inherited() -> Inherited:
    """Return what this process was started with. The first call must precede any signal change."""
    blocked: set[int] = set(signal.pthread_sigmask(signal.SIG_BLOCK, ()))
    were_ignored: set[int] = set()
    if masks := os.environ.pop(SIGNALS_VARIABLE, ""):
        blocked, were_ignored = map(_signals_in, masks.split())
    ignored: dict[int, bool] = {number: number in were_ignored for number in _IGNORED_BY_PYTHON}
    ignored[signal.SIGCHLD] = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    return Inherited(_environment(), blocked, ignored)


def _signals_in(mask: str) -> set[int]:
    return {number for number in signal.valid_signals() if int(mask, 16) >> (number - 1) & 1}


def _environment() -> dict[bytes, bytes]:
    """Return the environment that the script recorded, or else the one that we started with."""
    parts: list[str] = []
    while part := os.environ.pop(f"{_PREFIX}{len(parts)}", ""):
        parts.append(part)
    if parts:
        block = b"".join(map(binascii.a2b_base64, parts))
    else:
        try:
            with open("/proc/self/environ", "rb") as file:  # setenv does not change this copy.
                block = file.read()
        except FileNotFoundError:
            return dict(os.environb)
    entries = (entry.partition(b"=") for entry in block.split(b"\0"))
    ours = _PREFIX.encode()
    return {name: value for name, _, value in entries if name and not name.startswith(ours)}

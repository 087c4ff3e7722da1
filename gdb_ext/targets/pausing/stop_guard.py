"""Keeps SIGSTOP to this process from holding up a process that it traces.

SIGSTOP cannot be caught. So a second process watches for it, and turns it into SIGTSTP, which we
put off until we have let the traced process go. This file is that second process's program too.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator

_CHECK_SECONDS = 0.05


@contextlib.contextmanager
def stop_guard() -> Iterator[None]:
    """Within this block, a stop arrives as SIGTSTP, which is blocked until the block ends."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    # In a session of its own, the guard is not stopped with our process group.
    command = [sys.executable, "-I", "-S", __file__, str(os.getpid())]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as guard:
            try:
                yield
            finally:
                guard.kill()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _watch(parent: int) -> None:
    """Watch until standard input closes, as it does if the parent dies."""
    with contextlib.suppress(OSError):
        while not select.select([sys.stdin], [], [], _CHECK_SECONDS)[0]:
            with open(f"/proc/{parent}/stat", "rb") as status:
                is_stopped = status.read().rpartition(b") ")[2].startswith(b"T")
            if is_stopped:
                os.kill(parent, signal.SIGCONT)
                os.kill(parent, signal.SIGTSTP)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))

"""Runs in an editor's terminal, and joins it to a new one that gdb gives to the program.

The editor's terminal already controls a shell, so it cannot control the program: gdb would warn,
and Ctrl-C and /dev/tty would not work.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import socket
import sys
import termios
import tty

_INPUT, _OUTPUT = 0, 1
_CHUNK = 1 << 16


def main() -> None:
    """Tell the new terminal's name to the socket in the first argument; relay until that closes."""
    if not os.isatty(_INPUT):
        sys.exit("fun-gdb: the editor has not given a terminal")
    # The program's end stays open here, so that reading does not fail between two runs.
    ours, programs = os.openpty()
    modes = termios.tcgetattr(_INPUT)
    termios.tcsetattr(programs, termios.TCSANOW, modes)
    _copy_size(ours)
    signal.signal(signal.SIGWINCH, lambda *_: _copy_size(ours))
    with socket.socket(socket.AF_UNIX) as debugger:
        try:
            debugger.connect(sys.argv[1])
        except OSError:
            sys.exit("fun-gdb: that debug session has ended")
        tty.setraw(_INPUT, termios.TCSANOW)
        with contextlib.suppress(OSError):  # The user may close the terminal.
            debugger.sendall(os.fsencode(os.ttyname(programs)))
            _relay(ours, debugger.fileno())
        with contextlib.suppress(termios.error):
            termios.tcsetattr(_INPUT, termios.TCSADRAIN, modes)


def _copy_size(terminal: int) -> None:
    size = fcntl.ioctl(_INPUT, termios.TIOCGWINSZ, bytes(8))
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, size)


def _relay(terminal: int, debugger: int) -> None:
    # A program that reads nothing must not keep its own output waiting.
    os.set_blocking(terminal, False)
    typed = b""
    while True:
        if typed:
            readable, writable, _ = select.select([terminal, debugger], [terminal], [])
        else:
            readable, writable, _ = select.select([terminal, debugger, _INPUT], [], [])
        if terminal in readable:
            _show(os.read(terminal, _CHUNK))
        elif debugger in readable:
            break
        if writable:
            with contextlib.suppress(BlockingIOError):
                typed = typed[os.write(terminal, typed) :]
        if _INPUT in readable:
            typed = os.read(_INPUT, _CHUNK)
            if not typed:
                return
    with contextlib.suppress(BlockingIOError):
        while last := os.read(terminal, _CHUNK):
            _show(last)


def _show(output: bytes) -> None:
    while output:
        output = output[os.write(_OUTPUT, output) :]

"""Forks a process for each module that GHC assembles, from one that has imported assembler.py.

To import it anew would take about as long as GHC takes to compile a small module.
"""

from __future__ import annotations

import _socket
import contextlib
import os
import select
import signal
import sys
from collections.abc import Iterator
from importlib import import_module

from gdb_ext.haskell.recorder.assembler_client import END, SOCKET
from gdb_ext.inherited import inherited


@contextlib.contextmanager
def serving(folder: str, wants_probes: bool) -> Iterator[None]:
    """Run the server for a workspace. It ends with this block, or with this process."""
    lifeline, held = os.pipe()
    if not (server := os.fork()):
        try:
            os.close(held)
            _serve(folder, lifeline, "probes" if wants_probes else "tracing.annotating")
        finally:  # Whatever went wrong, the client then does the work itself.
            os._exit(0)
    os.close(lifeline)
    try:
        yield
    finally:
        os.close(held)
        with contextlib.suppress(ChildProcessError):  # The user may have had SIGCHLD ignored.
            os.waitpid(server, 0)


def _serve(folder: str, lifeline: int, likely_module: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind(os.path.join(folder, SOCKET))
    listener.listen()
    while lifeline not in select.select([lifeline, listener.fileno()], [], [])[0]:
        connection = listener._accept()[0]  # type: ignore[attr-defined]
        for module in ("assembler", likely_module):
            import_module(f"{__package__}.{module}")
        if not os.fork():
            listener.close()
            _answer(folder, connection)
            return
        os.close(connection)
        _reap(os.WNOHANG)
    _reap(0)


def _reap(options: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _answer(folder: str, connection: int) -> None:
    from gdb_ext.haskell.recorder.assembler import assemble

    request = b"".join(iter(lambda: os.read(connection, 1 << 16), b""))
    directory, masks, *arguments = map(os.fsdecode, request.split(b"\0"))
    inherited().adopt_signals(masks)  # GHC's children need not ignore what our own do.
    os.chdir(directory)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(connection, stream.fileno())
    os.write(connection, END + bytes([assemble(folder, arguments)]))

"""Gives gdb 14's DAP server the editor's requests, which `fun-gdb` has held back until now."""

import os
import sys


def release(requests: int, stand_in: int) -> None:
    """Make the server read `requests`, in place of the pipe that `stand_in` writes to."""
    descriptor = sys.modules["gdb.dap.server"]._server.in_stream.fileno()
    reader = os.dup(descriptor)  # Without a reader, the write below would raise SIGPIPE.
    os.dup2(requests, descriptor, inheritable=False)
    # The server may be waiting on the pipe already. It skips a header that it does not know.
    os.write(stand_in, b"Released: yes\r\n")
    for finished in (reader, requests, stand_in):
        os.close(finished)

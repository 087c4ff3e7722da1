"""What GHC runs in place of its assembler. It hands the work to assembler_server.py.

This starts once for each module, so it imports next to nothing. The request is the working
directory, the masks of signals and the arguments, joined by NULs. The reply is any output, and then
`END` and a status.
"""

import _socket  # The module `socket` takes as long to import as Python takes to start.
import os
import sys

SOCKET, END = "assembler-socket", b"\0\0"


def main() -> None:
    folder, arguments = sys.argv[1], sys.argv[2:]
    masks = os.environ.get("FUN_GDB_START_SIGNALS", "")  # As in inherited.py.
    reply = _ask(os.path.join(folder, SOCKET), [os.getcwd(), masks, *arguments])
    if reply[-3:-1] == END:
        sys.stderr.buffer.write(reply[:-3])
        sys.exit(reply[-1])
    # The server has gone, or the socket's path is too long.
    from gdb_ext.haskell.recorder.assembler import assemble

    sys.exit(assemble(folder, arguments))


def _ask(path: str, words: list[str]) -> bytes:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(path)
        connection.sendall(b"\0".join(map(os.fsencode, words)))
        connection.shutdown(_socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))
    except OSError:
        return b""
    finally:
        connection.close()

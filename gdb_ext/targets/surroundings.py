"""What the kernel tells of a live process: its clock, and what its descriptors are."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import time
from functools import cached_property
from pathlib import Path

from gdb_ext.model.threads import Signal, Surroundings
from gdb_ext.text import decode, printable

_LISTENING = "0A"  # TCP_LISTEN.
_ACCEPTS = 0x10000  # __SO_ACCEPTCON, among a Unix socket's flags.


def surroundings_of(pid: int, signal: Signal | None = None) -> Surroundings:
    # A process in another time namespace has a clock of its own.
    shares_clock = _text(f"/proc/{pid}/timens_offsets") == _text("/proc/self/timens_offsets")
    now = time.monotonic_ns() if shares_clock else None
    return Surroundings(signal, now, _Descriptors(pid).describe)


def _text(path: str) -> str:
    try:
        return decode(Path(path).read_bytes())
    except OSError:
        return ""


class _Descriptors:
    def __init__(self, pid: int) -> None:
        self._folder = f"/proc/{pid}"

    def describe(self, descriptor: int) -> str:
        """Return a phrase for what a descriptor refers to, such as `a pipe`."""
        target = ""
        with contextlib.suppress(OSError):
            target = os.readlink(f"{self._folder}/fd/{descriptor}")
        kind, _, detail = target.partition(":")
        if target.startswith("/"):
            return printable(f"the file {target}")
        if kind == "socket":
            return printable(self._sockets.get(detail.strip("[]"), "a socket"))
        return "a pipe" if kind == "pipe" else printable(detail.strip("[]"))

    @cached_property
    def _sockets(self) -> dict[str, str]:
        """The description of each socket, by its inode."""
        sockets = {}
        for table in ("tcp", "tcp6", "udp", "udp6"):
            for line in _text(f"{self._folder}/net/{table}").split("\n")[1:-1]:
                _, local, peer, state, _, _, _, _, _, inode, *_ = line.split()
                listening = " listening" if state == _LISTENING else ""
                sockets[inode] = f"a {table[:3].upper()} socket{listening} on {_endpoint(local)}"
                if not peer.endswith(":0000"):
                    sockets[inode] += f" with peer {_endpoint(peer)}"
        for line in _text(f"{self._folder}/net/unix").split("\n")[1:-1]:
            fields = line.split(None, 7)
            if len(fields) >= 7 and fields[0].endswith(":"):  # A path may have a newline in it.
                listening = " listening" if fields[3] == f"{_ACCEPTS:08X}" else ""
                path = f" on {fields[7]}" if len(fields) > 7 else ""
                sockets[fields[6]] = f"a Unix socket{listening}{path}"
        return sockets


def _endpoint(text: str) -> str:
    """Return `address:port`. The kernel prints 32-bit words, each in the processor's byte order."""
    words, _, port = text.partition(":")
    packed = b"".join(bytes.fromhex(words[at : at + 8])[::-1] for at in range(0, len(words), 8))
    address = ipaddress.ip_address(packed)
    if address.version == 6:
        return f"[{address}]:{int(port, 16)}"
    return f"{address}:{int(port, 16)}"

"""What the kernel tells of a live process: its clock, its environment and its descriptors."""

from __future__ import annotations

import ipaddress
import os
import re
import time
from functools import cached_property
from pathlib import Path

from gdb_ext.model.descriptors import Descriptor, Kind
from gdb_ext.model.threads import Signal, Surroundings
from gdb_ext.text import decode, printable

_LISTENING, _CLOSED_BY_PEER = "0A", "08"  # TCP_LISTEN and TCP_CLOSE_WAIT, in net/tcp_states.h.
_ACCEPTS = 0x10000  # __SO_ACCEPTCON, among a Unix socket's flags.


def surroundings_of(pid: int, signal: Signal | None = None) -> Surroundings:
    # A process in another time namespace has a clock of its own.
    shares_clock = _text(f"/proc/{pid}/timens_offsets") == _text("/proc/self/timens_offsets")
    now = time.monotonic_ns() if shares_clock else None
    return Surroundings(signal, now, _Descriptors(pid))


def environment_of(pid: int) -> dict[str, str] | None:
    """Return the environment that a process was started with; None if it cannot be read."""
    try:
        entries = decode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    except OSError:
        return None
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}


def _text(path: str) -> str:
    try:
        return decode(Path(path).read_bytes())
    except OSError:
        return ""


class _Descriptors:
    """A `DescriptorTable`."""

    def __init__(self, pid: int) -> None:
        self._folder = f"/proc/{pid}"
        self._closed_by_peer: set[str] = set()  # Inodes, which are noted along with `_sockets`.

    def numbers(self) -> list[int]:
        try:
            return sorted(map(int, os.listdir(f"{self._folder}/fd")))
        except OSError:
            return []

    def limit(self) -> int | None:
        soft = re.search(r"(?m)^Max open files +(\d+)", _text(f"{self._folder}/limits"))
        return int(soft[1]) if soft else None

    def descriptor(self, number: int) -> Descriptor:
        target = self._target(number)
        if target.startswith("/"):
            return Descriptor(Kind.FILE, target)
        kind, _, detail = target.partition(":")
        if kind != "socket":
            return Descriptor(Kind.PIPE if kind == "pipe" else Kind.OTHER)
        inode = detail.strip("[]")
        if inode in self._sockets:
            return Descriptor(Kind.SOCKET, is_dead=inode in self._closed_by_peer)
        # The kernel lists a TCP socket only while it listens or has a connection.
        return Descriptor(Kind.SOCKET, is_dead=self._is_tcp(number))

    def _is_tcp(self, number: int) -> bool:
        try:
            protocol = os.getxattr(f"{self._folder}/fd/{number}", "system.sockprotoname")
        except OSError:
            return False
        return protocol.startswith(b"TCP")

    def _target(self, number: int) -> str:
        try:
            return os.readlink(f"{self._folder}/fd/{number}")
        except OSError:
            return ""

    def describe(self, number: int) -> str:
        target = self._target(number)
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
                if state == _CLOSED_BY_PEER:
                    self._closed_by_peer.add(inode)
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

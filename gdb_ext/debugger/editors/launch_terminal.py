"""Has the editor open a terminal for the program's input and output. See launch_relay.py."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import socket
import tempfile
from collections.abc import Callable

import gdb

from gdb_ext.child_process import python_command
from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.editors.launch_server import Channel
from gdb_ext.errors import InspectError

_SECONDS_TO_OPEN = 60


class Terminal:
    def __init__(self, channel: Channel, kind: str, folder: str, finished: Callable[[], None]):
        """Ask for a terminal. `finished` is called in gdb's own thread, and may ask for `name`."""
        relay = python_command(f"{__package__}.launch_relay", "main", prefers_installed=True)
        if not os.access(relay[0], os.X_OK):
            raise InspectError("A terminal needs a Python interpreter; start gdb by `fun-gdb`.")
        self._name = ""
        self._failure = "The editor has not opened a terminal."
        # The relay runs for as long as this is open.
        self._connection: socket.socket | None = None
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            self._scratch = tempfile.TemporaryDirectory(prefix="fun-gdb-")
            self._address = os.path.join(self._scratch.name, "gdb")
            script = os.path.join(self._scratch.name, "terminal")
            self._listener.bind(self._address)
            self._listener.listen()
            # An editor types its command into a shell, where the user sees it. So that is short.
            with open(script, "wb") as file:
                file.write(os.fsencode(f"exec {shlex.join([*relay, self._address])}\n"))
        except OSError as error:
            raise InspectError(f"Cannot prepare a terminal: {error}") from None
        request = {"kind": kind, "title": "fun-gdb", "cwd": folder, "args": ["/bin/sh", script]}
        channel.ask("runInTerminal", request, self._answered)
        gdb.Thread(target=self._await_relay, args=[finished], daemon=True).start()

    def _answered(self, response: Json) -> None:
        if not response.get("success"):
            self._failure = f"The editor cannot open a terminal: {response.get('message')}"
            self.cancel()

    def _await_relay(self, finished: Callable[[], None]) -> None:
        self._listener.settimeout(_SECONDS_TO_OPEN)
        with self._scratch, self._listener, contextlib.suppress(OSError):
            self._connection, _ = self._listener.accept()
            self._connection.settimeout(_SECONDS_TO_OPEN)
            self._name = os.fsdecode(self._connection.recv(256))
        gdb.post_event(finished)

    def name(self) -> str:
        if not re.fullmatch(r"/dev/[\w/]+", self._name):
            raise InspectError(self._failure)
        return self._name

    def cancel(self) -> None:
        """End the wait for the relay, by connecting in its place."""
        with socket.socket(socket.AF_UNIX) as stand_in, contextlib.suppress(OSError):
            stand_in.connect(self._address)

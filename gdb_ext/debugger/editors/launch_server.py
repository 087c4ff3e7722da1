"""What starting a program needs of gdb's DAP server, which offers it in no version or not in all.

That is: to answer a request later, to ask the editor something, and to hold an event back.
"""

from __future__ import annotations

import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

import gdb

from gdb_ext.debugger.editors import dap_server
from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import without_colours
from gdb_ext.errors import InspectError
from gdb_ext.parallel import unnamed_file

CANCELLED = "cancelled"  # The protocol's own message.


def _module(name: str) -> Any:
    return sys.modules[f"gdb.dap.{name}"]


class Request(NamedTuple):
    number: int
    command: str


class Channel:
    """Stands between the server and the editor. Any thread may send through it."""

    def __init__(self) -> None:
        self._current = Request(0, "")
        self._postponed: set[int] = set()  # The requests whose answers by the server are dropped.
        self._awaited: dict[str, Callable[[Json], None]] = {}  # By the command that we have sent.
        self._held_stops: list[Json] | None = None
        self._lock = threading.Lock()
        server = _module("server").Server
        handle, self._send_json = server._handle_command, server._send_json

        def handled(instance: object, message: Json) -> Any:
            if message.get("type") != "response":
                self._current = Request(message["seq"], message["command"])
                return handle(instance, message)
            if receive := self._awaited.pop(message["command"], None):
                gdb.post_event(lambda: receive(message))
            return {}  # gdb 14 and 15 send whatever is returned.

        server._handle_command = handled
        server._send_json = lambda _, message: self._pass_on(message)

    def _send(self, message: Json) -> None:
        self._send_json(_module("server")._server, message)

    def _pass_on(self, message: Json) -> None:
        with self._lock:
            if message.get("success") and message["request_seq"] in self._postponed:
                self._postponed.remove(message["request_seq"])
            elif message.get("event") == "stopped" and self._held_stops is not None:
                self._held_stops.append(message)
            elif message:
                self._send(message)

    def postpone(self) -> Request:
        """Leave the current request for `answer` or `refuse`, unless its handler raises."""
        self._postponed.add(self._current.number)
        return self._current

    def answer(self, request: Request) -> None:
        self._respond(request, success=True)

    def refuse(self, request: Request, message: str) -> None:
        details = {}
        if message == CANCELLED:  # VS Code would tell the user, who has asked for it.
            details["error"] = {"id": 1, "format": message, "showUser": False}
        self._respond(request, success=False, message=message, body=details)

    def _respond(self, request: Request, **outcome: object) -> None:
        heading = {"type": "response", "request_seq": request.number, "command": request.command}
        self._send({**heading, **outcome})

    def ask(self, command: str, arguments: Json, receive: Callable[[Json], None]) -> None:
        """Send the editor a request. `receive` gets the response, in gdb's own thread."""
        self._awaited[command] = receive
        self._send({"type": "request", "command": command, "arguments": arguments})

    def hold_stops(self) -> None:
        self._held_stops = []

    def release_stops(self, **changes: object) -> None:
        """Send the stops that were held back, with changes to their bodies."""
        with self._lock:
            held, self._held_stops = self._held_stops or [], None
            for message in held:
                self._send({**message, "body": {**message["body"], **changes}})


def editor_supports(feature: str) -> bool:
    return (dap_server.introduction() or {}).get(feature) is True


def postpones_attach() -> bool:
    """Return whether gdb's own `attach` waits for a later `configurationDone`."""
    return hasattr(_module("server"), "DeferredRequest")


def start_process(command: str, start_method: str) -> None:
    """Run `run`, `attach` or the like, until the first stop.

    The server's own way to do that hides any error before gdb 17.
    """
    events = _module("events")
    expect = getattr(events, "expect_process", lambda _: None)  # gdb 14 announces no process.
    expect(start_method)
    events._suppress_cont = start_method == "launch"
    try:
        queries.run_quietly(command)
    except gdb.error as error:
        expect(None)
        raise plain_error(error) from None


def plain_error(error: gdb.error) -> InspectError:
    """Return gdb's error as one line, without the colours that gdb 18 puts in it."""
    return InspectError(" ".join(without_colours(error).split()))


def quit_with_editor() -> None:
    """Have gdb 14 quit when its input ends, as later ones do, and so release its process."""
    server = _module("server")
    if hasattr(server, "CancellationHandler"):
        return
    read = server.read_json

    def read_or_quit(stream: io.BufferedReader) -> Any:
        if not stream.peek(1):
            server.send_gdb("quit")
            sys.exit()  # This ends only the server's thread.
        return read(stream)

    server.read_json = read_or_quit


def announce_core() -> None:
    """Send a stop for the core that has been loaded, unless the server does that itself."""
    if not hasattr(gdb.events, "corefile_changed"):
        _module("events")._on_stop(SimpleNamespace(details={}))


def quieten_breakpoints(is_wanted: Callable[[], bool]) -> None:
    """While `is_wanted`, drop what gdb prints as it sets an editor's breakpoints."""
    module = _module("breakpoint")
    name = "_set_breakpoints_callback"  # Its name in older versions.
    name = name if hasattr(module, name) else "_set_breakpoints"
    original = getattr(module, name)

    def changed(*arguments: object) -> Any:
        if not is_wanted():
            return original(*arguments)
        with _only_our_notices():
            return original(*arguments)

    setattr(module, name, changed)


@contextmanager
def _only_our_notices() -> Iterator[None]:
    # gdb captures the output of commands only, and the server uses none for a breakpoint.
    streams = {1: gdb.STDOUT, 2: gdb.STDERR}
    saved = {descriptor: os.dup(descriptor) for descriptor in streams}
    with open(unnamed_file(), "rb") as captured:
        for descriptor, stream in streams.items():
            gdb.flush(stream)
            os.dup2(captured.fileno(), descriptor)
        try:
            yield
        finally:
            for descriptor, stream in streams.items():
                gdb.flush(stream)
                os.dup2(saved[descriptor], descriptor)
                os.close(saved[descriptor])
        captured.seek(0)
        for line in captured:
            if line.startswith(b"fun-gdb: "):
                dap_server.write_console(line.decode(errors="replace"))

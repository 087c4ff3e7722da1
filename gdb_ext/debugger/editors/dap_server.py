"""gdb's DAP server has no interface for extensions, so this reaches into its modules."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import gdb

Json = dict[str, Any]


def _module(name: str) -> Any:
    return sys.modules[f"gdb.dap.{name}"]


def is_extensible() -> bool:
    """Return whether this is the server of gdb 15 or later."""
    return hasattr(_module("server"), "send_gdb_with_response")


def around_request(
    name: str, before: Callable[[Json], Json], after: Callable[[Json, Any], Any]
) -> None:
    """Change the arguments of a request, and then its answer. Both run in gdb's own thread."""
    server = _module("server")
    original = server._commands[name]

    def changed(**arguments: Any) -> Any:
        answer = original(**server.send_gdb_with_response(lambda: before(arguments)))
        return server.send_gdb_with_response(lambda: after(arguments, answer))

    server._commands[name] = changed


def before_request(name: str, before: Callable[[Json], Json]) -> None:
    """Change only the arguments of a request, for one that lets the program run."""
    server = _module("server")
    original = server._commands[name]
    server._commands[name] = lambda **arguments: original(
        **server.send_gdb_with_response(lambda: before(arguments))
    )


def filter_events(change: Callable[[str, Json], Json | None]) -> None:
    """Change or drop the events about stops and threads."""
    events = _module("events")
    original = events.send_event

    def send(event: str, body: Json | None = None) -> None:
        changed = change(event, body) if body else body
        if changed or not body:
            original(event, changed)

    events.send_event = send


def filter_output(is_wanted: Callable[[str], bool]) -> None:
    """Drop the output events whose text is not wanted."""
    server = _module("server").Server
    original = server._send_json

    def send(instance: object, message: Json) -> None:
        if message.get("event") != "output" or is_wanted(message["body"]["output"]):
            original(instance, message)

    server._send_json = send


def forget_backtraces() -> None:
    """Clear the server's backtrace of each OS thread, as we show many stacks on the same one."""
    _module("frames")._iter_map.clear()


def refusal(message: str) -> Exception:
    """Return the exception by which a request fails with a message, and without a traceback."""
    error: Exception = _module("startup").DAPException(message)
    return error


def mark_lazy(printer_type: type) -> None:
    """Have the editor fetch a variable with such a printer only when the user asks for it."""
    reference = _module("varref").VariableReference
    original = reference.to_object

    def to_object(self: object) -> Json:
        variable: Json = original(self)
        if any(isinstance(field, printer_type) for field in vars(self).values()):
            variable["presentationHint"] = {"lazy": True}
        return variable

    reference.to_object = to_object


def add_exception_filters(
    labels: dict[str, str], create: Callable[[str, str], gdb.Breakpoint]
) -> None:
    """Offer filters by their ids. `create` is given an id, and the text that the user has added."""
    capabilities, breakpoints = _module("server")._capabilities, _module("breakpoint")
    ours = (
        {"filter": name, "label": text, "supportsCondition": True} for name, text in labels.items()
    )
    capabilities["exceptionBreakpointFilters"] = (
        *ours,
        *capabilities["exceptionBreakpointFilters"],
    )
    rewrite, catch = breakpoints._rewrite_exception_breakpoint, breakpoints._catch_exception

    def rewritten(**options: Any) -> Any:
        if options["filterId"] in labels:
            return {"filterId": options["filterId"], "names": options.get("condition") or ""}
        return rewrite(**options)

    def created(**options: Any) -> Any:
        is_ours = options["filterId"] in labels
        return create(options["filterId"], options["names"]) if is_ours else catch(**options)

    breakpoints._rewrite_exception_breakpoint, breakpoints._catch_exception = rewritten, created

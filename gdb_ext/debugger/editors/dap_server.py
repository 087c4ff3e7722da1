"""gdb's DAP server has no interface for extensions, so this reaches into its modules."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Container
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import gdb

from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.host.inferior import frame_at_level
from gdb_ext.errors import InspectError

Json = dict[str, Any]
Original = Callable[[Json], Json]  # gdb's own handler of a request.
_T = TypeVar("_T")
_PROBE_SECONDS = 0.05


def _module(name: str) -> Any:
    return sys.modules[f"gdb.dap.{name}"]


def is_extensible() -> bool:
    """Return whether the server has the parts that those of gdb 14 to 18 share."""
    return hasattr(_module("server"), "send_gdb_with_response")


def introduction() -> Json | None:
    """Return the arguments of the `initialize` request; None if there has been none yet."""
    return getattr(_module("server")._server, "config", None)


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
    """Change only the arguments of a request, as for one that lets the program run."""
    server = _module("server")
    original = server._commands[name]
    server._commands[name] = lambda **arguments: original(
        **server.send_gdb_with_response(lambda: before(arguments))
    )


def replace_request(name: str, handler: Callable[[Json, Original], Json | None]) -> None:
    """Give a request to a handler, which runs in the server's thread and may call gdb's own."""
    commands = _module("server")._commands
    original = commands[name]
    commands[name] = lambda **arguments: handler(arguments, lambda given: original(**given))


def keep_requests_apart() -> None:
    """Hold each request until gdb has begun the work of the one before.

    gdb runs all the work that is waiting for its thread as one batch. A request that is batched
    after `run` or `continue` would wait for the next stop, and so would a pause behind it.
    """
    server = _module("server").Server
    original = server._handle_command

    def handle(instance: object, message: Json) -> Any:
        is_listening = threading.Event()
        while not is_listening.is_set():  # The first probe may land in such a batch itself.
            gdb.post_event(is_listening.set)
            is_listening.wait(_PROBE_SECONDS)
        return original(instance, message)

    server._handle_command = handle


def allow_while_running(name: str) -> None:
    """Lift the refusal that older servers give to a request unless the program is stopped."""
    commands = _module("server")._commands
    if commands[name].__code__.co_name == "check":  # From `_check_not_running`.
        commands[name] = commands[name].__wrapped__


def has_request(name: str) -> bool:
    return name in _module("server")._commands


def add_request(name: str, handler: Callable[[Json], Json | None]) -> None:
    """Handle a request that gdb does not know. The handler runs in the server's thread."""
    _module("server")._commands[name] = lambda **arguments: handler(arguments)


def send_event(event: str, body: Json) -> None:
    _module("server").send_event(event, body)


def send_after_response(event: str, body: Json) -> None:
    """Send an event once the current request is answered. Call this in the server's thread."""
    module = _module("server")
    if hasattr(module._server, "send_event_later"):  # Older versions have this.
        module._server.send_event_later(event, body)
    else:
        module._server.call_function_later(lambda: module.send_event(event, body))


def in_gdb(work: Callable[[], _T]) -> _T:
    """Do some work in gdb's own thread. An InspectError makes the request fail."""

    def guarded() -> _T:
        try:
            return work()
        except InspectError as error:
            raise refusal(explain(error)) from None

    result: _T = _module("server").send_gdb_with_response(guarded)
    return result


def failures() -> tuple[type[Exception], ...]:
    """Return the exceptions by which gdb's own handlers reject what the user has typed."""
    return _refusal_type(), gdb.error


def _refusal_type() -> type[Exception]:
    return getattr(_module("startup"), "DAPException", gdb.GdbError)  # gdb 14 lacks it.


def capabilities() -> Json:
    known: Json = _module("server")._capabilities
    return known


def add_capability(name: str) -> None:
    capabilities()[name] = True


def select_frame(frame_id: int) -> None:
    frames = _module("frames")
    if not 0 <= frame_id < len(frames._all_frames):
        raise InspectError("That frame is from an earlier stop.")
    frames.select_frame(frame_id)


def frame_with_id(frame_id: int) -> gdb.Frame:
    frame: gdb.Frame = _module("frames").frame_for_id(frame_id).inferior_frame()
    return frame


def is_outermost(frame_id: int) -> bool:
    return frame_with_id(frame_id).older() is None


def step_out_of(level: int, arguments: Json) -> None:
    """Do what the `stepOut` request does, which itself knows only the innermost frame."""
    thread, is_alone = arguments["threadId"], arguments.get("singleThread", False)

    def finish() -> None:
        _module("next")._handle_thread_step(thread, is_alone)
        frame_at_level(level).select()
        events = _module("events")
        if guesses_reasons():
            events.exec_and_expect_stop("finish", events.StopKinds.STEP)
        else:
            events.exec_and_expect_stop("finish")

    _module("server").send_gdb(finish)


def before_cursor(arguments: Json) -> str:
    """Return the part of the line that a `completions` request is to complete."""
    server = _module("server")  # Older ones always count from 1.
    column = getattr(server, "import_column", int)(arguments["column"])
    line = getattr(server, "import_line", int)(arguments["line"]) if "line" in arguments else 1
    return "".join(arguments["text"].splitlines()[line - 1 : line])[: column - 1]


def write_console(text: str) -> None:
    send_event("output", {"category": "console", "output": text})


def around_breakpoints(
    handler: Callable[[list[Json], Callable[[], list[Json]]], list[Json]],
) -> None:
    """Give a handler the source or function breakpoints asked for, and a way to set them."""
    module = _module("breakpoint")
    name = "_set_breakpoints_callback"  # Its name in older versions.
    name = name if hasattr(module, name) else "_set_breakpoints"
    original = getattr(module, name)

    def changed(kind: str, specs: list[Json], creator: object) -> Any:
        if not kind.startswith(("source:", "function")):
            return original(kind, specs, creator)
        return handler(specs, lambda: original(kind, specs, creator))

    setattr(module, name, changed)


def without_breakpoint_events() -> AbstractContextManager[None]:
    manager: AbstractContextManager[None] = _module("breakpoint").suppress_new_breakpoint_event()
    return manager


def description_of(breakpoint: gdb.Breakpoint) -> Json:
    description: Json = _module("breakpoint")._breakpoint_descriptor(breakpoint)
    return description


def amend_breakpoints(amend: Callable[[Json], Json]) -> None:
    """Change how each breakpoint is described to the editor."""
    module = _module("breakpoint")
    original = module._breakpoint_descriptor
    module._breakpoint_descriptor = lambda breakpoint: amend(original(breakpoint))


def before_log_point(write: Callable[[gdb.Breakpoint], bool | None]) -> None:
    """Offer each hit of a log point to `write`. gdb writes the message unless that returns true."""
    kind = _module("breakpoint")._PrintBreakpoint
    original = kind.stop
    kind.stop = lambda breakpoint: False if write(breakpoint) else original(breakpoint)


def filter_events(change: Callable[[str, Json], Json | None]) -> None:
    """Change or drop the events about stops and threads."""
    events = _module("events")

    def send(original: Callable[..., None], event: str, body: Json | None = None) -> None:
        changed = change(event, body) if body else body
        if changed or not body:
            original(event, changed)

    for name in ("send_event", "send_event_maybe_later"):  # Only gdb 16 uses the second.
        if hasattr(events, name):
            setattr(events, name, partial(send, getattr(events, name)))


def guesses_reasons() -> bool:
    """Return whether the server cannot tell why the program has stopped, as in gdb 14."""
    return hasattr(_module("events"), "StopKinds")


def around_stop(note: Callable[[gdb.StopEvent | None], None]) -> None:
    """Call `note` with each stop before the server reports it, and with None afterwards."""
    report = _module("events")._on_stop

    def stopped(event: gdb.StopEvent) -> None:
        note(event)
        try:
            report(event)
        finally:
            note(None)

    gdb.events.stop.disconnect(report)
    gdb.events.stop.connect(stopped)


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


def forget_stop() -> None:
    """Drop the ids of frames and variables, as the server does when the program runs."""
    _module("frames")._clear_frame_ids(None)
    _module("scopes").clear_scopes(None)
    _module("varref").clear_vars(None)
    if "gdb.dap.globalvars" in sys.modules:  # gdb 15 lacks it.
        _module("globalvars").clear(None)


def refusal(message: str) -> Exception:
    """Return the exception by which a request fails with a message, and without a traceback."""
    return _refusal_type()(message)


def around_new_variable(context: Callable[[], AbstractContextManager[None]]) -> None:
    """Enter a context while the server finds the printer for an entry of the editor's tree."""
    reference = _module("varref").VariableReference
    original = reference._update_value

    def update(self: object) -> None:
        with context():
            original(self)

    reference._update_value = update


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


def handle_exception_filters(
    names: Container[str], create: Callable[[str, str], gdb.Breakpoint]
) -> None:
    """Have `create` set the filters with these ids. It gets an id, and the user's condition."""
    breakpoints = _module("breakpoint")
    rewrite, catch = breakpoints._rewrite_exception_breakpoint, breakpoints._catch_exception

    def rewritten(**options: Any) -> Any:
        if options["filterId"] in names:
            return {"filterId": options["filterId"], "names": options.get("condition") or ""}
        return rewrite(**options)

    def created(**options: Any) -> Any:
        is_ours = options["filterId"] in names
        return create(options["filterId"], options["names"]) if is_ours else catch(**options)

    breakpoints._rewrite_exception_breakpoint, breakpoints._catch_exception = rewritten, created

"""Starts an editor's session: builds, loads, opens a terminal, and runs once breakpoints are set.

Editors send `launch`, their breakpoints and `configurationDone` in any order, and each version of
gdb suits only some. Here `launch` is answered once the program is loaded, and the program starts
when `configurationDone` has come too. A plain request for any other language is left to gdb.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import gdb

from gdb_ext.debugger.editors import (
    dap_server,
    launch_attach,
    launch_files,
    launch_options,
    launch_server,
)
from gdb_ext.debugger.editors.dap_server import Json, Original
from gdb_ext.debugger.editors.launch_build import PROGRESS_ID, Build
from gdb_ext.debugger.editors.launch_options import LaunchOptions
from gdb_ext.debugger.editors.launch_server import Request
from gdb_ext.debugger.editors.launch_terminal import Terminal
from gdb_ext.debugger.host.errors import Errors, explain
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS
from gdb_ext.model.failures import FAILURE_OPTION

if TYPE_CHECKING:
    from gdb_ext.debugger.extension import Extension


class Launches:
    """Except for the handlers named `_request`, every method runs in gdb's own thread."""

    def __init__(self, extension: Callable[[], Extension], errors: Errors) -> None:
        self._extension = extension
        self._errors = errors
        self._channel = launch_server.Channel()
        self._attachment = launch_attach.Attachment()
        self._is_ours = False
        self._is_gdbs = False  # Neither is set until the first `launch` or `attach`.
        self._is_configured = False
        self._unanswered: Request | None = None  # The `launch`, while it waits for one of these:
        self._build: Build | None = None
        self._terminal: Terminal | None = None
        self._when_configured: Callable[[], None] | None = None
        self._gdbs_configuration_done: Original | None = None
        dap_server.replace_request("launch", self._launch_request)
        dap_server.replace_request("attach", self._attach_request)
        dap_server.replace_request("configurationDone", self._configuration_done_request)
        dap_server.replace_request("terminate", self._terminate_request)
        dap_server.replace_request("disconnect", self._disconnect_request)
        if not dap_server.has_request("cancel"):  # gdb 14 lacks it.
            dap_server.add_request("cancel", lambda _: None)
            dap_server.add_capability("supportsCancelRequest")
        dap_server.replace_request("cancel", self._cancel_request)
        # Until the program is loaded, gdb says "No source file" of every breakpoint.
        launch_server.quieten_breakpoints(lambda: not (self._is_gdbs or self._has_started()))
        gdb.events.gdb_exiting.connect(errors.contained(self._exiting))
        launch_server.quit_with_editor()

    def _has_started(self) -> bool:
        return self._is_ours and self._is_configured and self._unanswered is None

    # The requests.

    def _launch_request(self, arguments: Json, original: Original) -> Json | None:
        if dap_server.in_gdb(lambda: self._launch(arguments)):
            return None
        self._is_gdbs = True
        return original(arguments)

    def _attach_request(self, arguments: Json, original: Original) -> Json | None:
        if dap_server.in_gdb(lambda: self._attach(arguments)):
            return None
        self._is_gdbs = True
        answer = original(arguments)
        if self._gdbs_configuration_done and launch_server.postpones_attach():
            self._gdbs_configuration_done({})  # It has come already.
        return answer

    def _configuration_done_request(self, arguments: Json, original: Original) -> Json | None:
        if self._is_gdbs:
            return original(arguments)
        self._gdbs_configuration_done = original
        dap_server.in_gdb(self._configured)
        return None

    def _terminate_request(self, arguments: Json, original: Original) -> Json | None:
        return None if dap_server.in_gdb(self._end_without_killing) else original(arguments)

    def _disconnect_request(self, arguments: Json, original: Original) -> Json | None:
        if dap_server.in_gdb(self._end_without_killing):
            arguments = {**arguments, "terminateDebuggee": False}
        return original(arguments)

    def _cancel_request(self, arguments: Json, original: Original) -> Json | None:
        launch = self._unanswered
        if launch and (
            arguments.get("requestId") == launch.number
            or arguments.get("progressId") == PROGRESS_ID
        ):
            dap_server.in_gdb(self._end_preparing)
        return original(arguments)

    # Launching.

    def _launch(self, attributes: Json) -> bool:
        """Begin a launch, or return False if it is for gdb's own handler."""
        self._check_first()
        options = launch_options.launch_options(attributes)
        program = options.program or gdb.selected_inferior().progspace.filename or ""
        if not (launch_options.asks_for_more(attributes) or launch_files.is_supported(program)):
            if not self._is_configured:  # Otherwise, all but gdb 15 would wait for ever.
                return False
        if options.terminal and not launch_server.editor_supports("supportsRunInTerminalRequest"):
            raise InspectError("This editor cannot open a terminal, so leave out `console`.")
        if options.build_words is None and not program:
            raise InspectError("`launch` needs a `program`, a `target` or a `call`.")
        self._is_ours, self._unanswered = True, self._channel.postpone()
        first = self._load if options.build_words is None else self._start_build
        self._step(first, options)
        return True

    def _check_first(self) -> None:
        if self._is_ours:
            raise InspectError("This session already has a program.")

    def _step(self, step: Callable[[LaunchOptions], None], options: LaunchOptions) -> None:
        """Take a step towards the launch, unless that was cancelled. A failure ends the launch."""

        def attempt() -> bool:
            try:
                step(options)
            except (InspectError, gdb.error, gdb.GdbError) as error:
                self._fail(explain(error))
            return True

        if self._unanswered and not self._errors.contained(attempt)():
            self._fail("The launch has failed; the debug console says why.")

    def _fail(self, message: str) -> None:
        if self._unanswered:
            self._channel.refuse(self._unanswered, message)
            self._is_ours, self._unanswered = False, None

    def _start_build(self, options: LaunchOptions) -> None:
        assert options.build_words is not None
        command = self._extension().builds.command(["--json", *options.build_words])
        finished = partial(self._step, self._adopt_build, options)
        self._build = Build(command, options.folder, finished)

    def _adopt_build(self, options: LaunchOptions) -> None:
        assert self._build is not None and options.build_words is not None
        result = self._build.result()
        self._extension().builds.adopt(options.build_words, options.folder, result)
        if result["kind"] == "test" and options.stops_on_failure:
            self._catch_failures()
        self._prepare(options)

    def _catch_failures(self) -> None:
        """An editor chooses its filters before the build, so none can be on for tests alone."""
        for language in DECLARATIONS:
            if any(words == FAILURE_OPTION for _, words in language.exception_filters.values()):
                with dap_server.without_breakpoint_events():
                    self._extension().catchpoints(language.name).create(FAILURE_OPTION)

    def _load(self, options: LaunchOptions) -> None:
        launch_files.change_folder(options.folder)
        if options.program:
            launch_files.load_program(options.program)
        inferior = gdb.selected_inferior()
        inferior.arguments = options.arguments
        if options.environment is not None:
            inferior.clear_env()
        self._prepare(options)

    def _prepare(self, options: LaunchOptions) -> None:
        for name, value in (options.environment or {}).items():
            gdb.selected_inferior().set_env(name, value)
        if options.terminal:
            finished = partial(self._step, self._ready, options)
            self._terminal = Terminal(self._channel, options.terminal, options.folder, finished)
        else:
            self._ready(options)

    def _ready(self, options: LaunchOptions) -> None:
        if self._terminal and options.terminal:
            gdb.set_parameter("inferior-tty", self._terminal.name())
        assert self._unanswered is not None
        request, self._unanswered = self._unanswered, None
        self._answer_then(request, partial(self._start, options.start_command))

    def _start(self, command: str) -> None:
        try:
            launch_server.start_process(command, "launch")
        except InspectError as error:
            # An error after the start, as from a breakpoint, leaves a process to be looked at.
            dap_server.send_event(
                "output", {"category": "important", "output": f"{explain(error)}\n"}
            )
            if not gdb.selected_inferior().pid:
                dap_server.send_event("terminated", {})

    # Attaching.

    def _attach(self, attributes: Json) -> bool:
        """Attach, or return False if that is for gdb's own handler."""
        self._check_first()
        if not launch_attach.is_ours(attributes):
            return False
        changes = {"reason": "attach"}
        self._channel.hold_stops()  # An editor may not be ready for one.
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._channel.release_stops)
            self._attachment.attach(attributes)
            on_failure.pop_all()
        if self._attachment.is_core:
            changes["description"] = "Core file"
        self._is_ours = True
        self._answer_then(self._channel.postpone(), partial(self._channel.release_stops, **changes))
        return True

    # Both.

    def _configured(self) -> None:
        self._is_configured = True
        waiting, self._when_configured = self._when_configured, None
        self._answer_then(self._channel.postpone(), waiting or (lambda: None))

    def _answer_then(self, request: Request, action: Callable[[], None]) -> None:
        """Answer a request now, and take an action once `configurationDone` has come."""
        if not self._is_configured:
            self._when_configured = action
            self._channel.answer(request)
            return

        # `run` returns only at the first stop, so it gets an event of its own. gdb takes events in
        # batches, and an earlier answer could put the editor's next request behind it in this one.
        def proceed() -> None:
            self._channel.answer(request)
            action()

        gdb.post_event(self._errors.contained(proceed))

    def _end_preparing(self) -> None:
        if self._unanswered:
            for task in (self._build, self._terminal):
                if task:
                    task.cancel()
            self._fail(launch_server.CANCELLED)

    def _exiting(self, event: object) -> None:
        self._end_preparing()
        # After SIGTERM, the server waits for the editor, which may kill gdb. Our breakpoints must
        # be out of the process by then.
        self._attachment.detach()

    def _end_without_killing(self) -> bool:
        """End the session, or return False if it has a process that gdb's handler is to end."""
        attachment = self._attachment
        is_attached = attachment.is_core or attachment.is_process
        if self._is_gdbs or (gdb.selected_inferior().pid and not is_attached):
            return False
        self._when_configured = None
        self._end_preparing()
        attachment.detach()
        dap_server.send_event("terminated", {})
        return True

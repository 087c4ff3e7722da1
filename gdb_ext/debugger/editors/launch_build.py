"""Runs `fun-debug` for an editor, which meanwhile sees its output and can cancel it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Callable

import gdb

from gdb_ext.debugger.editors import dap_server, launch_server
from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.errors import InspectError
from gdb_ext.inherited import inherited
from gdb_ext.model.launch import SEVERAL_TARGETS
from gdb_ext.parallel import unnamed_file
from gdb_ext.text import decode, printable

PROGRESS_ID = "build"
_SECONDS_TO_END = 3


class Build:
    def __init__(self, command: list[str], folder: str, finished: Callable[[], None]) -> None:
        """Start the build. `finished` is called in gdb's own thread, and may ask for `result`."""
        self._last_line = ""
        self._has_ended = False
        self._answer = unnamed_file()
        try:
            # With a session of its own, the compilers that it starts can be ended with it.
            self._process = inherited().start(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=self._answer,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise InspectError(f"Cannot run {command[0]}: {error.strerror}") from None
        _progress("progressStart", title="Building for debugging", cancellable=True)
        gdb.Thread(target=self._follow, args=[finished], daemon=True).start()

    def _follow(self, finished: Callable[[], None]) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as lines:
            for raw in lines:
                line = printable(decode(raw).rstrip().expandtabs())
                dap_server.write_console(line + "\n")
                self._last_line = line or self._last_line
        self._process.wait()
        gdb.post_event(finished)

    def result(self) -> Json:
        """Return how to start the program, as `fun-debug --json` has it."""
        _progress("progressEnd")
        self._has_ended = True
        with open(self._answer, "rb") as answer:
            answer.seek(0)
            text = answer.read()
        status = self._process.returncode
        if status == SEVERAL_TARGETS and text:
            targets = ", ".join(json.loads(text)["targets"])
            raise InspectError(f"Several targets fit. Set `target` to one of {targets}.")
        if status < 0:
            raise InspectError(f"The build was ended by signal {-status}.")
        if status:
            raise InspectError(self._last_line or "The build has failed.")
        result: Json = json.loads(text)
        return result

    def cancel(self) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        _progress("progressEnd")
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process.returncode is None:
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(self._process.pid, number)
                    self._process.wait(_SECONDS_TO_END)


def _progress(event: str, **body: object) -> None:
    if launch_server.editor_supports("supportsProgressReporting"):
        dap_server.send_event(event, {"progressId": PROGRESS_ID, **body})

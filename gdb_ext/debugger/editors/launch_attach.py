"""Attaches an editor to a process or a core, and leaves the process running at the end."""

from __future__ import annotations

import os

import gdb

from gdb_ext.debugger.editors import dap_server, launch_files, launch_options, launch_server
from gdb_ext.debugger.editors.dap_server import Json, Original
from gdb_ext.debugger.host import queries
from gdb_ext.errors import InspectError

_RUNNING_REQUESTS = ("continue", "next", "stepIn", "stepOut")


def is_ours(attributes: Json) -> bool:
    """Return whether an `attach` is one that gdb's own handler does not do well, or at all."""
    if attributes.get("coreFile") is not None:
        return True
    pid = launch_options.pid_of(attributes)
    if pid is None:
        return False
    executable = f"/proc/{pid}/exe"
    # If the process is gone or out of reach, gdb before 17 would report success.
    is_hidden = not os.access(executable, os.R_OK)
    return is_hidden or isinstance(attributes["pid"], str) or launch_files.is_supported(executable)


class Attachment:
    def __init__(self) -> None:
        self.is_core = False
        self.is_process = False
        for name in _RUNNING_REQUESTS:
            dap_server.replace_request(name, self._run_request)

    def attach(self, attributes: Json) -> None:
        pid, program = launch_options.pid_of(attributes), launch_options.program_of(attributes)
        core = launch_options.file_of(attributes, "coreFile")
        if core and (pid or not program):
            raise InspectError("`coreFile` needs the `program` that it came from, and no `pid`.")
        if not core and not pid:
            raise InspectError("`attach` needs a `pid` or a `coreFile`.")
        if program:
            launch_files.load_program(program)
        if core:
            launch_files.load_core(core)
            self.is_core = True
            launch_server.announce_core()
            return
        try:
            launch_server.start_process(f"attach {pid}", "attach")
        except InspectError as error:
            raise InspectError(f"Cannot attach to process {pid}: {error}") from None
        self.is_process = True

    def detach(self) -> None:
        # It is not interrupted first: a SIGINT that it had yet to receive would end it.
        inferior = gdb.selected_inferior()
        if self.is_process and inferior.was_attached and inferior.pid:
            queries.run_quietly("detach")

    def _run_request(self, arguments: Json, original: Original) -> Json:
        """gdb would report success, and the editor would wait for a stop."""
        if self.is_core:
            raise dap_server.refusal("A core cannot run.")
        return original(arguments)

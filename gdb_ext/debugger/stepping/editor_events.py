"""Makes a step look like one stop to an editor, though it takes several stops at our traps.

gdb has no way to keep a stop from a front end, nor to announce one. So under MI its output is held
for the moment of the stop and then edited, and under DAP its events are filtered.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from typing import Any

import gdb

from gdb_ext.debugger.host.console import Console
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.host.inferior import breakpoints_hit
from gdb_ext.debugger.host.objfiles import source_name_of, source_path_of
from gdb_ext.text import encode

# MI's record of a stop at a silent breakpoint. It names no thread, which breaks some editors.
_SILENT_STOP = re.compile(rb"^\*stopped\n(?:\(gdb\) \n)?", re.MULTILINE)


class _Mi:
    def __init__(self) -> None:
        self._owes_stop = False
        self._output = -1  # A copy of the real standard output, while MI's output is held back.
        gdb.events.cont.connect(self._resumed)

    def hide_stop(self, trap: int) -> None:
        if self._output < 0:
            gdb.flush()
            with tempfile.TemporaryFile(buffering=0) as scratch:
                self._output = os.dup(1)
                os.dup2(scratch.fileno(), 1)
            gdb.post_event(self._release)

    def _release(self) -> None:
        if self._output >= 0:
            gdb.flush()
            held = os.pread(1, os.fstat(1).st_size, 0)
            os.dup2(self._output, 1)
            os.close(self._output)
            self._output = -1
            kept, dropped = _SILENT_STOP.subn(b"", held)
            self._owes_stop = bool(dropped)
            _write(kept)

    def _resumed(self, event: object) -> None:
        self._release()
        self._owes_stop = False

    def report_stop(self) -> None:
        self._release()
        if self._owes_stop:
            self._owes_stop = False
            thread = gdb.selected_thread().global_num
            stopped = f'["{thread}"]' if gdb.parameter("non-stop") else '"all"'
            record = (
                f'*stopped,reason="end-stepping-range",frame={_mi_frame(gdb.newest_frame())},'
                f'thread-id="{thread}",stopped-threads={stopped}\n(gdb) \n'
            )
            gdb.flush()
            _write(record.encode())


def _write(data: bytes) -> None:
    with open(1, "wb", closefd=False) as output:
        output.write(data)


def _mi_frame(frame: gdb.Frame) -> str:
    fields = [f'addr="{frame.pc():#018x}"', f"func={_mi_string(frame.name() or '??')}", "args=[]"]
    line = frame.find_sal()
    if line.symtab:
        fields.append(f"file={_mi_string(source_name_of(line.symtab))}")
        fields += [f"fullname={_mi_string(source_path_of(line.symtab))}", f'line="{line.line}"']
    return "{" + ",".join(fields) + "}"


def _mi_string(text: str) -> str:
    escaped = encode(text).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    characters = (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in escaped)
    return '"' + "".join(characters) + '"'


class _Dap:
    def __init__(self, server: Any) -> None:
        self._owes_stop = False
        self._traps: set[int] = set()
        send = server.Server._send_json

        def send_filtered(instance: object, message: dict[str, Any]) -> None:
            if self._is_for_client(message.get("event", ""), message.get("body")):
                send(instance, message)

        server.Server._send_json = send_filtered
        gdb.events.stop.connect(self._stopped)
        gdb.events.cont.connect(self._resumed)

    def _is_for_client(self, event: str, body: Any) -> bool:
        # gdb also reports its internal breakpoints, whose numbers are negative.
        if event == "breakpoint":
            return bool(body["breakpoint"].get("id", 0) >= 0)
        if event == "stopped" and (hits := body.get("hitBreakpointIds")):
            body["hitBreakpointIds"] = [number for number in hits if number > 0]
            return not self._is_ours(hits)
        return True

    def _is_ours(self, hits: list[int]) -> bool:
        return not self._traps.isdisjoint(hits) and max(hits) < 0

    def hide_stop(self, trap: int) -> None:
        self._traps.add(trap)

    def _stopped(self, event: gdb.StopEvent) -> None:
        self._owes_stop = self._is_ours([hit.number for hit in breakpoints_hit(event)])

    def _resumed(self, event: object) -> None:
        self._owes_stop = False

    def report_stop(self) -> None:
        if self._owes_stop:
            self._owes_stop = False
            thread = gdb.selected_thread().global_num
            body = {"threadId": thread, "allThreadsStopped": True, "reason": "step"}
            sys.modules["gdb.dap.events"].send_event("stopped", body)


class EditorEvents:
    """Hides the stops at traps from an editor, if there is one. Make it before the first trap."""

    def __init__(self, console: Console, errors: Errors) -> None:
        self._errors = errors
        self._editor: _Mi | _Dap | None = None
        if server := sys.modules.get("gdb.dap.server"):
            self._editor = _Dap(server) if hasattr(server.Server, "_send_json") else None
        elif console.front_end == "mi":
            self._editor = _Mi()

    def hide_stop(self, trap: int) -> None:
        """Hide from the editor the stop that gdb is about to make at the trap with this number."""
        if self._editor:
            self._errors.contained(self._editor.hide_stop)(trap)

    def report_stop(self) -> None:
        """If the program is still at a stop that was hidden, tell the editor of the step."""
        if self._editor:
            self._errors.contained(self._editor.report_stop)()

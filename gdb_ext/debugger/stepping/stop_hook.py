"""Runs the user's `hook-stop` once for a step, though the step stops at several of our traps."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host import queries

_HOOK = "hook-stop"
_VARIABLE = "_fun_gdb_shows_stop"
_GATE = f"if ${_VARIABLE}"


class StopHook:
    def __init__(self) -> None:
        self._is_defined = False
        self._is_owed = False
        gdb.events.stop.connect(self._stopped)  # gdb sends this after it has run the hook.
        gdb.events.cont.connect(self._resumed)

    def prepare(self) -> None:
        """Put the hook's commands under a condition, if they are not there yet."""
        body = queries.user_command_body(_HOOK)
        self._is_defined = bool(body)
        self._stopped()
        if body and body[0] != _GATE:
            gdb.execute("\n".join([f"define {_HOOK}", _GATE, *body, "end", "end"]))

    def skip(self) -> None:
        """Keep the hook from running at the stop that gdb is about to make."""
        if self._is_defined:
            self._is_owed = True
            gdb.set_convenience_variable(_VARIABLE, 0)

    def catch_up(self) -> None:
        """Run the hook, if the program is still at a stop where it was skipped."""
        if self._is_owed:
            self._is_owed = False
            try:
                gdb.execute(_HOOK)
            except gdb.error as error:  # gdb, too, reports this and still shows the stop.
                gdb.write(f"Error while running hook_stop:\n{error}\n", gdb.STDERR)

    def _stopped(self, event: object = None) -> None:
        if self._is_defined:
            gdb.set_convenience_variable(_VARIABLE, 1)

    def _resumed(self, event: object) -> None:
        self._is_owed = False

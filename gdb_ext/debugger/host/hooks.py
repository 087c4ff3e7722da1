"""Runs our callbacks from gdb's command hooks, around whatever the user has there.

Replacing `next` would lose gdb's own for good, so hooks are the only way to have both.
"""

from __future__ import annotations

from collections.abc import Callable

import gdb

from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.registration import Command

_COMMAND = "maintenance fun-gdb-hook"


class Hooks:
    def __init__(self) -> None:
        self._callbacks: dict[str, list[Callable[[], None]]] = {}  # By the argument of _COMMAND.
        # The hooks that we have joined, and whether our callback comes last in each.
        self._hooks: dict[str, bool] = {}
        Command(_COMMAND, "Used by fun-gdb's hooks on gdb's commands.", self._run)
        # A hook that the user defines later replaces ours, so ours is put back.
        self._add("hookpost-define", self._restore, comes_last=True)

    def before(self, command: str, callback: Callable[[], None]) -> None:
        """Call back just before a command. The callback that was added last runs first."""
        self._add(f"hook-{command}", callback, comes_last=True)

    def after(self, command: str, callback: Callable[[], None]) -> None:
        """Call back after a command, unless the command fails."""
        *prefixes, name = command.split()
        self._add(" ".join([*prefixes, f"hookpost-{name}"]), callback, comes_last=False)

    def command_for(self, name: str, callback: Callable[[], None]) -> str:
        """Return a gdb command that calls back, for use among a breakpoint's commands."""
        self._callbacks.setdefault(name, []).insert(0, callback)
        return f"{_COMMAND} {name}"

    def _add(self, hook: str, callback: Callable[[], None], comes_last: bool) -> None:
        self.command_for(hook, callback)
        self._hooks[hook] = comes_last
        self._insert(hook)

    def _insert(self, hook: str) -> None:
        call, body = f"{_COMMAND} {hook}", queries.user_command_body(hook)
        if call not in body:
            lines = [*body, call] if self._hooks[hook] else [call, *body]
            gdb.execute("\n".join([f"define {hook}", *lines, "end"]))

    def _restore(self) -> None:
        for hook in self._hooks:
            self._insert(hook)

    def _run(self, name: str) -> None:
        for callback in list(self._callbacks.get(name, ())):
            callback()

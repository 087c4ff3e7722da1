"""Gives gdb the program that `fun-debug` has built, and remembers how to build it again."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import gdb

from gdb_ext.child_process import python_command
from gdb_ext.debugger.building.displays import Displays
from gdb_ext.debugger.building.moved_lines import MovedLines
from gdb_ext.debugger.building.old_program import file_identity, put_back_on_failure
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.inherited import inherited
from gdb_ext.model.launch import Launch
from gdb_ext.text import decode, printable


class _Build(NamedTuple):
    words: list[str]  # The arguments of `fun-debug`, without the program's.
    folder: str
    launch: Launch
    identity: tuple[int, ...]  # Of the program's file, as gdb loaded it.


class Builds:
    def __init__(self, session: Session, is_stepping: Callable[[], bool]) -> None:
        self._session = session
        self._last: _Build | None = None
        self._displays = Displays(session.errors, is_stepping)
        # An editor moves its breakpoints itself.
        self._lines = None if session.console.front_end else MovedLines(session.errors)

    def command(self, words: list[str]) -> list[str]:
        """Return the command that runs `fun-debug`."""
        return [*python_command("gdb_ext.cli.debug", "script", prefers_installed=True), *words]

    def adopt(self, words: list[str], folder: str, result: dict[str, Any]) -> None:
        """Make gdb ready to run what `fun-debug --json` has printed."""
        launch = Launch(**result)
        own_words = words[: words.index("--")] if "--" in words else words
        self._take(own_words, folder, launch)
        if self._session.console.front_end == "dap":  # Otherwise gdb's command line has them.
            gdb.selected_inferior().arguments = launch.arguments
        gdb.execute(f"set cwd {one_line(launch.directory)}")

    def _take(self, words: list[str], folder: str, launch: Launch) -> None:
        identity = file_identity(launch.program)
        is_loaded = queries.executable_path() in (launch.program, os.path.realpath(launch.program))
        if not is_loaded or (self._last and self._last.identity != identity):
            with self._displays.kept(), self._following_lines():
                with gdb.with_parameter("confirm", False):
                    gdb.execute(f"file {shlex.quote(one_line(launch.program))}")
                queries.run_quietly("maintenance flush source-cache")
        earlier = self._last.launch.environment if self._last else {}
        for name, value in launch.environment.items():
            if earlier.get(name) != value:  # The user may have changed it since.
                gdb.execute(f"set environment {one_line(f'{name}={value}')}")
        self._last = _Build(words, folder, launch, identity)

    def _following_lines(self) -> AbstractContextManager[None]:
        return self._lines.followed() if self._lines else nullcontext()

    def rebuild(self) -> None:
        last = self._last
        if last is None:
            raise InspectError("Only a program that fun-debug has built can be built again.")
        with put_back_on_failure(last.launch.program):
            launch = self._build(last)
        if file_identity(launch.program) == last.identity:
            self._session.console.write(["The program is up to date."])
            return
        inferior = gdb.selected_inferior()
        had_process = bool(inferior.pid) and not queries.is_core()
        if had_process:
            with gdb.with_parameter("confirm", False):
                queries.run_quietly("detach" if inferior.was_attached else "kill")
        elif inferior.pid:
            queries.run_quietly("core-file")
        self._take(last.words, last.folder, launch)
        name = printable(os.path.basename(launch.program))
        self._session.console.write([f'Rebuilt {name}; "run" starts it{" again" * had_process}.'])

    def _build(self, last: _Build) -> Launch:
        """Run `fun-debug`, and pass its output on through gdb, which may be serving an editor."""
        command = self.command(["--json", *last.words])
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        with inherited().start(command, cwd=last.folder, **streams) as process:
            assert process.stdout is not None and process.stderr is not None
            try:
                for line in process.stderr:
                    text = decode(line).rstrip("\r\n").expandtabs()
                    self._session.console.write_unpaged(f"{printable(text)}\n")
                printed = process.stdout.read()
            except KeyboardInterrupt:
                raise InspectError("The build was interrupted; nothing has changed.") from None
        if process.returncode:
            raise InspectError("The program was not rebuilt; nothing has changed.")
        return Launch(**json.loads(printed))


def one_line(text: str) -> str:
    """Return text for a gdb command, in which a second line would be another command."""
    if "\n" in text or "\r" in text:
        raise InspectError(f"gdb cannot be given a line break, as in {shlex.quote(text)}")
    return text

"""Registers commands and convenience functions whose errors reach the user as one line."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.errors import explain
from gdb_ext.errors import InspectError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Command(gdb.Command):
    def __init__(
        self,
        name: str,
        documentation: str,
        run: Callable[[str], object],
        kind: int = gdb.COMMAND_STACK,
    ) -> None:
        self.__doc__ = documentation
        self._run = run
        super().__init__(name, kind, gdb.COMPLETE_SYMBOL)

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            self._run(argument.strip())
        except Exception as error:
            raise gdb.GdbError(explain(error)) from None


class CompletingCommand(gdb.Command):
    """`complete` is given the argument so far, and the word at its end."""

    def __init__(
        self,
        name: str,
        documentation: str,
        run: Callable[[str], object],
        complete: Callable[[str, str], object],
    ) -> None:
        self.__doc__ = documentation
        self._run = run
        self._complete = complete
        super().__init__(name, gdb.COMMAND_STACK)

    invoke = Command.invoke

    def complete(self, text: str, word: str | None) -> object:
        try:
            return [] if word is None else self._complete(text, word)
        except (InspectError, gdb.error):  # The command itself will say what is wrong.
            return []


class ConvenienceFunction(gdb.Function):
    def __init__(self, name: str, documentation: str, run: Callable[..., gdb.Value]) -> None:
        self.__doc__ = documentation
        self._run = run
        super().__init__(name)

    def invoke(self, *arguments: gdb.Value) -> gdb.Value:
        try:
            return self._run(*arguments)
        except Exception as error:
            raise gdb.GdbError(explain(error)) from None


class Prefix(gdb.Command):
    def __init__(self, name: str, documentation: str) -> None:
        self.__doc__ = documentation
        self._name = name
        super().__init__(name, gdb.COMMAND_STACK, gdb.COMPLETE_NONE, True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        name = self._name
        if argument:
            raise gdb.GdbError(f'Undefined {name} command: "{argument}".  Try "help {name}".')
        gdb.execute(f"help {name}")

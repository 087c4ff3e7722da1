"""Registers commands and convenience functions whose errors reach the user as one line."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.host.errors import explain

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

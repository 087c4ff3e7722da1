"""Every command's name and help. The module that carries one out is imported when it is used."""

from __future__ import annotations

from importlib import import_module

import gdb

from gdb_ext.debugger.guard import explain

_PREFIXES = {
    "hs": "Debug Haskell programs built by GHC.",
    "sml": "Debug Standard ML programs built by MLton.",
}

HOOK_COMMAND = "maintenance fun-gdb-hook"

# Name: the function in this package that is given the arguments, and the help.
COMMANDS = {
    "hs bt": (
        "backtrace.run",
        """Print the stack at any depth, with repeats folded and exact source spans.
Usage: hs bt [N | -N] [full] [symbols]
N prints the innermost N frames, and -N the outermost.
"full" adds each frame's source line, with its expression marked.
"symbols" adds the compiler's own name for each frame.
A frame that is inferred, and has no return address, says from what in brackets.""",
    ),
    "hs step": (
        "stepping.run_step",
        """Run to the next source line that this thread reaches, in any function.
Usage: hs step [N]
This is what "step" does in such a frame. N repeats it.""",
    ),
    "hs next": (
        "stepping.run_next",
        """Run to the next source line of this call, stepping over other calls.
Usage: hs next [N]
This is what "next" does in such a frame. N repeats it.""",
    ),
    "hs finish": (
        "stepping.run_finish",
        """Run until the selected frame's result reaches code with source lines.
Usage: hs finish
This is what "finish" does in such a frame.""",
    ),
    "hs info": (
        "info.run",
        """Report what the program offers for debugging, and the selected frame's source span.
Usage: hs info
What is missing is listed with the compiler flag that supplies it.""",
    ),
}


# These work alike in every language.
for _verb in ("bt", "step", "next", "finish", "info"):
    _target, _help = COMMANDS[f"hs {_verb}"]
    COMMANDS[f"sml {_verb}"] = _target, _help.replace("hs ", "sml ")


class _Command(gdb.Command):
    def __init__(self, name: str, target: str, documentation: str) -> None:
        self.__doc__ = documentation
        self._target = target
        super().__init__(name, gdb.COMMAND_STACK, gdb.COMPLETE_SYMBOL)

    def invoke(self, argument: str, from_tty: bool) -> None:
        module, _, function = self._target.partition(".")
        try:
            getattr(import_module(f"gdb_ext.debugger.{module}"), function)(argument.strip())
        except Exception as error:
            raise gdb.GdbError(explain(error)) from None


class _Prefix(gdb.Command):
    def __init__(self, name: str, documentation: str) -> None:
        self.__doc__ = documentation
        self._name = name
        super().__init__(name, gdb.COMMAND_STACK, gdb.COMPLETE_NONE, True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            name = self._name
            raise gdb.GdbError(f'Undefined {name} command: "{argument}".  Try "help {name}".')
        gdb.execute(f"help {self._name}")


def add_prefix(name: str, documentation: str) -> None:
    _Prefix(name, documentation)


def register() -> None:
    for name, documentation in _PREFIXES.items():
        add_prefix(name, documentation)
    for name, (target, documentation) in COMMANDS.items():
        _Command(name, target, documentation)
    _Command(HOOK_COMMAND, "hooks.run", "Used by fun-gdb's hooks on the stepping commands.")

"""Every command's name and help. The module that carries one out is imported when it is used."""

from __future__ import annotations

from importlib import import_module

import gdb

from gdb_ext.debugger.host.errors import explain

_PREFIXES = {
    "hs": "Debug Haskell programs built by GHC.",
    "sml": "Debug Standard ML programs built by MLton.",
}

HOOK_COMMAND = "maintenance fun-gdb-hook"

# Name: the function in this package that is given the arguments, and the help.
COMMANDS = {
    "hs bt": (
        "commands.backtrace.run",
        """Print the stack at any depth, with repeats folded and exact source spans.
Usage: hs bt [N | -N] [full] [symbols]
N prints the innermost N frames, and -N the outermost.
"full" adds each frame's source line, with its expression marked.
"symbols" adds the compiler's own name for each frame.
A frame that is inferred, and has no return address, says from what in brackets.""",
    ),
    "hs step": (
        "stepping.steps.run_step",
        """Run to the next source line that this thread reaches, in any function.
Usage: hs step [N]
This is what "step" does in such a frame. N repeats it.""",
    ),
    "hs next": (
        "stepping.steps.run_next",
        """Run to the next source line of this call, stepping over other calls.
Usage: hs next [N]
This is what "next" does in such a frame. N repeats it.""",
    ),
    "hs finish": (
        "stepping.steps.run_finish",
        """Run until the selected frame's result reaches code with source lines.
Usage: hs finish
This is what "finish" does in such a frame.""",
    ),
    "hs print": (
        "commands.print_value.run_hs",
        """Print a Haskell value, without evaluating any of it.
Usage: hs print [-captured] EXPR[.FIELD]...
EXPR is an address, a register, a variable such as arg1, or a top-level name.
FIELD is a number, from 1, or a record field's name.
-captured also shows what functions and thunks hold.""",
    ),
    "sml print": (
        "commands.print_value.run_sml",
        """Print a Standard ML value, as far as its layout tells.
Usage: sml print EXPR[.FIELD]...
EXPR is an address, a register or a frame's variable. FIELD is a number, from 1.""",
    ),
    "hs catch": (
        "commands.catch.run",
        """Stop where a Haskell exception is raised, while the stack is intact.
Usage: hs catch [-uncaught] [TYPE]
TYPE is a name such as ErrorCall; without it, every exception stops.
-uncaught stops only when no handler of the program's is left.
This makes a breakpoint, which is listed, disabled and deleted like any other.
At the stop, $hs_exception is the exception.""",
    ),
    "hs threads": (
        "commands.threads.run_threads",
        """List the Haskell threads: what each waits on, and its topmost frame of the program's.
Usage: hs threads [-group]
-group puts threads with the same stack on one line.""",
    ),
    "hs thread": (
        "commands.threads.run_thread",
        """Select a Haskell thread, or run a command in one or in all.
Usage: hs thread [N [COMMAND] | apply all COMMAND | none]
Backtraces, frame selection and printing then apply to it, until the program runs.
If it is not running, its frames come after the OS thread's own innermost one.""",
    ),
    "hs why": (
        "commands.threads.run_why",
        """Explain a hang: who waits on what, and who keeps the others from running.
Usage: hs why
Each sentence says whether it is known or inferred.""",
    ),
    "sml break": (
        "commands.set_breakpoint.run_break",
        """Set a breakpoint on a Standard ML function or line.
Usage: sml break FUNCTION | FILE:LINE [if CONDITION]
FUNCTION may be the end of a name, where that is unambiguous.""",
    ),
    "hs info": (
        "commands.info.run",
        """Report what the program offers for debugging, and the selected frame's source span.
Usage: hs info
What is missing is listed with the compiler flag that supplies it.""",
    ),
}


FUNCTIONS = {
    "hs": (
        "commands.print_value.call_hs",
        """A Haskell value, for use with print and display.
Usage: $hs(VALUE [, FIELD]...)
VALUE is an address, a register, a variable, or a top-level name in quotes.""",
    ),
    "hs_is": (
        "commands.print_value.call_hs_is",
        """Whether a Haskell value is evaluated, and shows as the given number or text.
Usage: $hs_is(VALUE, NUMBER | "TEXT")
For example: break Main.fib if $hs_is(arg1, 3)""",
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
        _call(self._target, argument.strip())


class _Function(gdb.Function):
    def __init__(self, name: str, target: str, documentation: str) -> None:
        self.__doc__ = documentation
        self._target = target
        super().__init__(name)

    def invoke(self, *arguments: gdb.Value) -> gdb.Value:
        return _call(self._target, *arguments)


def _call(target: str, *arguments: object) -> gdb.Value:
    module, _, function = target.rpartition(".")
    try:
        result: gdb.Value = getattr(import_module(f"gdb_ext.debugger.{module}"), function)(
            *arguments
        )
    except Exception as error:
        raise gdb.GdbError(explain(error)) from None
    return result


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
    for name, (target, documentation) in FUNCTIONS.items():
        _Function(name, target, documentation)
    _Command(HOOK_COMMAND, "host.hooks.run", "Used by fun-gdb's hooks on the stepping commands.")

"""Registers the commands that every language has, and those that each language declares.

The module that carries out a command is imported when the command is first used.
"""

from __future__ import annotations

from importlib import import_module

import gdb

from gdb_ext.debugger.host.registration import (
    Command,
    CompletingCommand,
    ConvenienceFunction,
    Prefix,
)
from gdb_ext.languages import DECLARATIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gdb_ext.debugger.extension import Extension
    from gdb_ext.declaration import Declaration

# Every language has these commands under its prefix. A name maps to the function that runs the
# command, and to its help.
_SHARED_COMMANDS = {
    "bt": (
        "backtrace.run",
        """Print the stack at any depth, with repeats folded{spans}.
Usage: {prefix} bt [N | -N] [full] [symbols]
N prints the innermost N frames, and -N the outermost.
"full" adds each frame's source line{marks}.
"symbols" adds the compiler's own name for each frame.
A frame that is inferred, and has no return address, says from what in brackets.""",
    ),
    "step": (
        "execution.run_step",
        """Run to the next source line that this thread reaches, in any function.
Usage: {prefix} step [N]
This is what "step" does in such a frame. N repeats it.""",
    ),
    "next": (
        "execution.run_next",
        """Run to the next source line of this call, stepping over other calls.
Usage: {prefix} next [N]
This is what "next" does in such a frame. N repeats it.""",
    ),
    "finish": (
        "execution.run_finish",
        """Run until the selected frame's result reaches code with source lines.
Usage: {prefix} finish
This is what "finish" does in such a frame.""",
    ),
    "printf": (
        "printf.run",
        """Print as "printf" does, with values of any type among the arguments.
Usage: {prefix} printf "FORMAT", EXPR...
Under %s, or if it is not an evaluated number, a value is shown as "print" shows it.
This is what "dprintf" runs in such code.""",
    ),
    "heap": (
        "heap.run_heap",
        """Say what fills the heap, and who holds it.
Usage: {prefix} heap [NAME]
NAME is a row of the census, whose holders are then listed.""",
    ),
    "allocations": (
        "allocations.run",
        """Run the program for a while, and name the lines whose blocks from malloc are not freed.
Usage: {prefix} allocations [SECONDS]
It runs for 4 seconds by default. Allocations are noted in the first half, and frees throughout.""",
    ),
    "size": (
        "heap.run_size",
        """Say how much of the heap a value reaches, and how much it alone retains.
Usage: {prefix} size EXPR[.FIELD]...""",
    ),
    "retainers": (
        "heap.run_retainers",
        """Show the shortest way from a root to a value, and what else points to it.
Usage: {prefix} retainers EXPR[.FIELD]...""",
    ),
    "info": (
        "info.run",
        """Report what the program offers for debugging, and the selected frame's {place}.
Usage: {prefix} info
What is missing is listed with the compiler flag that supplies it.""",
    ),
}
# How that help differs between a compiler that records whole expressions, and one that does not.
_WITH_SPANS = {
    "spans": " and exact source spans",
    "marks": ", with its expression marked",
    "place": "source span",
}
_WITHOUT_SPANS = {"spans": "", "marks": "", "place": "source line"}

# The commands that do not complete as gdb's own symbols do.
_COMPLETERS = {"evaluate.run_eval": "evaluate.complete_name"}

_DPRINTF_HELP = """Whether a dprintf has been reached anew, and so should print.
Usage: ${prefix}_dprintf("NUMBER")
This is put in the condition of each dprintf in such code, and means nothing elsewhere."""


def register(extension: Callable[[], Extension]) -> None:
    """Register the commands and convenience functions of every language."""

    def runner(target: str, language: Declaration) -> Callable[..., gdb.Value]:
        def run(*arguments: object) -> gdb.Value:
            module, _, name = target.partition(".")
            function = getattr(import_module(f"{__package__}.{module}"), name)
            result: gdb.Value = function(extension(), language.name, *arguments)
            return result

        return run

    for language in DECLARATIONS:
        prefix = language.prefix
        wording = _WITH_SPANS if language.has_spans else _WITHOUT_SPANS
        Prefix(prefix, f"Debug {language.name} programs built by {language.compiler}.")
        for verb, (target, template) in _SHARED_COMMANDS.items():
            text = template.format(prefix=prefix, **wording)
            Command(f"{prefix} {verb}", text, runner(target, language))
        for name, (target, text) in language.commands.items():
            if completer := _COMPLETERS.get(target):
                CompletingCommand(name, text, runner(target, language), runner(completer, language))
            else:
                Command(name, text, runner(target, language))
        text = _DPRINTF_HELP.format(prefix=prefix)
        ConvenienceFunction(f"{prefix}_dprintf", text, runner("printf.call_dprintf", language))
        for name, (target, text) in language.functions.items():
            ConvenienceFunction(name, text, runner(target, language))

"""Every command's name and help. The module that carries one out is imported when it is used."""

from __future__ import annotations

from importlib import import_module

import gdb

from gdb_ext.debugger.host.registration import Command, ConvenienceFunction, Prefix
from gdb_ext.languages import ENTRIES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gdb_ext.debugger.extension import Extension

# Each table maps a command's name to the function that runs it, and to its help. Every language has
# the commands of this first table, under its own prefix.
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
        "step.run_step",
        """Run to the next source line that this thread reaches, in any function.
Usage: {prefix} step [N]
This is what "step" does in such a frame. N repeats it.""",
    ),
    "next": (
        "step.run_next",
        """Run to the next source line of this call, stepping over other calls.
Usage: {prefix} next [N]
This is what "next" does in such a frame. N repeats it.""",
    ),
    "finish": (
        "step.run_finish",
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

_OWN_COMMANDS = {
    "hs print": (
        "print_value.run",
        """Print a Haskell value, without evaluating any of it.
Usage: hs print [-captured] EXPR[.FIELD]...
EXPR is an address, a register, a variable, or a top-level name.
FIELD is a number, from 1, or a record field's name.
-captured also shows what functions and thunks hold.""",
    ),
    "hs force": (
        "print_value.run_force",
        """Print a Haskell value, evaluating as much of it as is shown.
Usage: hs force EXPR[.FIELD]...
EXPR and FIELD are as for "hs print". The program's code runs in a throw-away copy of
the process, which can make no system call. The process itself is only read.""",
    ),
    "sml print": (
        "print_value.run",
        """Print a Standard ML value, as far as its layout tells.
Usage: sml print EXPR[.FIELD]...
EXPR is an address, a register or a frame's variable. FIELD is a number, from 1.""",
    ),
    "hs catch": (
        "catch.run",
        """Stop where a Haskell exception is raised, while the stack is intact.
Usage: hs catch [-uncaught] [-escaping] [NAME]... [-except NAME...]
NAME is a type such as ErrorCall, or a constructor; without any, every exception stops.
-uncaught stops only when no handler of the program's is left.
-escaping stops only for one that was raised under the program's own code, as it leaves that.
This makes a breakpoint, which is listed, disabled and deleted like any other.
At the stop, $hs_exception is the exception.
It also stops where the runtime gives up, and says why.""",
    ),
    "sml catch": (
        "catch.run",
        """Stop where a Standard ML exception is raised, and where the runtime gives up.
Usage: sml catch [-uncaught] [NAME]...
NAME is an exception such as Subscript; without any, every exception stops.
-uncaught stops only for one that will reach the top level.
This makes a breakpoint, which is listed, disabled and deleted like any other.""",
    ),
    "hs threads": (
        "threads.run_threads",
        """List the Haskell threads: what each waits on, and its topmost frame of the program's.
Usage: hs threads [-group]
-group puts threads with the same stack on one line.""",
    ),
    "hs thread": (
        "threads.run_thread",
        """Select a Haskell thread, or run a command in one or in all.
Usage: hs thread [N [COMMAND] | apply all COMMAND | none]
Backtraces, frame selection and printing then apply to it, until the program runs.
If it is not running, its frames come after the OS thread's own innermost one.""",
    ),
    "hs why": (
        "threads.run_why",
        """Explain a hang or a crash: who waits on what, who holds up the others, or what faulted.
Usage: hs why
Each sentence says whether it is known or inferred.""",
    ),
    "sml break": (
        "set_breakpoint.run_break",
        """Set a breakpoint on a Standard ML function or line.
Usage: sml break FUNCTION | FILE:LINE [if CONDITION]
FUNCTION may be the end of a name, where that is unambiguous.""",
    ),
}

_DPRINTF_HELP = """Whether a dprintf has been reached anew, and so should print.
Usage: ${prefix}_dprintf("NUMBER")
This is put in the condition of each dprintf in such code, and means nothing elsewhere."""
_FUNCTIONS = {
    "hs": (
        "print_value.call_value",
        """A Haskell value, for use with print and display.
Usage: $hs(VALUE [, FIELD]...)
VALUE is an address, a register, a variable, or a top-level name in quotes.""",
    ),
    "hs_is": (
        "print_value.call_is",
        """Whether a Haskell value shows as the given number or text.
Usage: $hs_is(VALUE, NUMBER | "TEXT")
It is an error if a thunk leaves that open. "set hs force on" evaluates the thunk.
For example: break Main.fib if $hs_is(arg1, 3)""",
    ),
    "hs_forced": (
        "print_value.call_forced",
        """The value of an expression, with the Haskell numbers in it evaluated as by "hs force".
Usage: $hs_forced("EXPRESSION")
Under "set hs force on", the conditions of breakpoints are put in this form.""",
    ),
    "hs_catch": (
        "catch.call_catch",
        """Whether the exception that is being raised is one that "hs catch ARGUMENTS" stops for.
Usage: $hs_catch("ARGUMENTS")
This is the condition of each catchpoint, and means nothing elsewhere.""",
    ),
    "hs_dprintf": ("printf.call_dprintf", _DPRINTF_HELP.format(prefix="hs")),
    "sml_dprintf": ("printf.call_dprintf", _DPRINTF_HELP.format(prefix="sml")),
    "sml_catch": (
        "catch.call_catch",
        """Whether the exception that is being raised is one that "sml catch ARGUMENTS" stops for.
Usage: $sml_catch("ARGUMENTS")
This is the condition of each catchpoint, and means nothing elsewhere.""",
    ),
}


def register(extension: Callable[[], Extension]) -> None:
    def runner(target: str, language: str) -> Callable[..., gdb.Value]:
        def run(*arguments: object) -> gdb.Value:
            module, _, name = target.partition(".")
            function = getattr(import_module(f"{__package__}.{module}"), name)
            result: gdb.Value = function(extension(), language, *arguments)
            return result

        return run

    for entry in ENTRIES:
        prefix, wording = entry.prefix, _WITH_SPANS if entry.has_spans else _WITHOUT_SPANS
        Prefix(prefix, f"Debug {entry.name} programs built by {entry.compiler}.")
        for verb, (target, template) in _SHARED_COMMANDS.items():
            text = template.format(prefix=prefix, **wording)
            Command(f"{prefix} {verb}", text, runner(target, entry.name))
        for name, (target, text) in _OWN_COMMANDS.items():
            if name.startswith(f"{prefix} "):
                Command(name, text, runner(target, entry.name))
        for name, (target, text) in _FUNCTIONS.items():
            if name.partition("_")[0] == prefix:
                ConvenienceFunction(name, text, runner(target, entry.name))

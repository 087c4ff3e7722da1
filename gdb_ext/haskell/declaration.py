"""Haskell's commands, settings and notices, and how its programs are recognised.

gdb imports this file as it starts, so it imports next to nothing.
"""

from gdb_ext.binary.elf import Elf
from gdb_ext.declaration import Declaration

_RUNTIME_MARK = b'[("GHC RTS", "YES")'  # What `+RTS --info` starts with.

_COMMANDS = {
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
    "hs eval": (
        "evaluate.run_eval",
        """Evaluate any Haskell expression in the selected frame.
Usage: hs eval [-type] EXPR
       hs eval let NAME = EXPR
       hs eval import MODULE
EXPR sees the frame's variables, and all that its module defines or imports. It runs as
"hs force" does, so the program is unchanged. -type prints only its type.
A definition or an import lasts until gdb ends. The module must be built by fun-ghc.""",
    ),
    "hs break": (
        "evaluate.run_break",
        """Set a breakpoint whose condition is a Haskell expression.
Usage: hs break LOCATION if EXPR
LOCATION is as for "break", and EXPR as for "hs eval". EXPR is type-checked now.""",
    ),
    "hs condition": (
        "evaluate.run_condition",
        """Give a breakpoint a condition that is a Haskell expression.
Usage: hs condition N [EXPR]
Without EXPR, breakpoint N no longer has a condition.""",
    ),
    "hs rebuild": (
        "rebuild.run",
        """Build the program again, as fun-debug did, and load it.
Usage: hs rebuild
Breakpoints and displays are kept, and a breakpoint follows its line if that has moved.
The process ends only if the build succeeds and changes the program.""",
    ),
    "hs catch": (
        "execution.run_catch",
        """Stop where a Haskell exception is raised, while the stack is intact.
Usage: hs catch [-all | -uncaught | -escaping] [NAME]... [-except NAME...]
       hs catch -failure
       hs catch -nan
NAME is a type such as ErrorCall, or a constructor; without any, every exception stops.
One that a library raises and handles by itself, such as the end of a file, stops only with -all.
-uncaught stops only when no handler of the program's is left.
-escaping stops only for one that was raised under the program's own code, as it leaves that.
This makes a breakpoint, which is listed, disabled and deleted like any other.
At the stop, $hs_exception is the exception.
It also stops where the runtime gives up, and says why.
-failure stops instead where a test of hspec, tasty or HUnit fails, in the test's own frame.
For a QuickCheck property it stops once, with the shrunk counterexample.
-nan stops instead where an expression of a debug build gives a NaN that it was not given.""",
    ),
    "hs history": (
        "history.run_history",
        """Show the calls and lines that led here in the selected Haskell thread.
Usage: hs history [-calls] [-all] [-full] [N] [FUNCTION...]
It prints the last N rows, or 40. Each has the number of steps that "hs back" takes to it.
FUNCTION is as for "hs trace", and leaves out the rows of all others.
-calls leaves out the lines, -all folds no loops, and -full cuts no values short.
It needs a debug build.""",
    ),
    "hs back": (
        "history.run_back",
        """Go back through the selected Haskell thread's history.
Usage: hs back [-over | -out | -break] [N]
It goes to the line before, as "step" does in reverse. N repeats it.
-over stays in this call, -out goes to its caller, and -break to where a breakpoint would
have stopped. Frames and variables are then those of that moment, until the program runs.
Nothing is undone, so mutable values have their present contents.""",
    ),
    "hs forward": (
        "history.run_forward",
        """Go forward through the history again, as far as the present.
Usage: hs forward [-over | -out | -break | -now] [N]
-now goes to the present. The rest is as for "hs back".""",
    ),
    "hs origin": (
        "history.run_origin",
        """Say which call built a thunk or a function, and with which arguments.
Usage: hs origin EXPR[.FIELD]...
EXPR and FIELD are as for "hs print". It needs a debug build.""",
    ),
    "hs trace": (
        "history.run_trace",
        """Log the calls of some functions with their arguments and results, without stopping.
Usage: hs trace [-stop] [-file FILE] FUNCTION... [if EXPR]
FUNCTION may be a module, or a pattern with * and ?. Nothing is evaluated for the log.
EXPR is as for "hs eval", and may use "result". -stop also stops for each call that is logged.
-file appends the log to a file.
This makes a breakpoint, which is listed, disabled and deleted like any other.
It needs a debug build.""",
    ),
    "hs watch": (
        "watch.run_watch",
        """Stop at each write to an IORef, STRef, MVar or TVar; for a TVar, at the commit.
Usage: hs watch EXPR [if CONDITION]
EXPR is as for "hs print", or else as for "hs eval". The variable is followed as it moves.
Where "hs eval" works, CONDITION is Haskell, and "old" and "new" are the two values.
Elsewhere it is gdb's own, in which they are $hs_old and $hs_new, as they are at the stop.
This makes a watchpoint, which is listed, disabled and deleted like any other.
It ends when the variable is collected, or with the process.""",
    ),
    "hs threads": (
        "threads.run_threads",
        """List the Haskell threads: what each waits on, and its topmost frame of the program's.
Usage: hs threads [-group] [-origin] [-progress] [-label TEXT] [-state STATE,...] [-function TEXT]
-group puts threads with the same stack on one line.
-origin says where each was forked, and -progress which have run since it was last given.
The others choose threads. TEXT is a part of a name, or a pattern with * and ?.
STATE is one such as running, runnable, mvar, stm, io or delay.""",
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
Problems come first, with their usual cures, and then the waits that may be normal.
Each sentence says whether it is known or inferred.""",
    ),
}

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
    "hs_eval": (
        "evaluate.call_eval",
        """What "hs eval" prints for an expression, as a string for display and dprintf.
Usage: $hs_eval("EXPR")""",
    ),
    "hs_if": (
        "evaluate.call_if",
        """Whether a Haskell expression is True in the selected frame.
Usage: $hs_if("EXPR")
"hs break" and "hs condition" put conditions in this form.""",
    ),
    "hs_thread_id": (
        "evaluate.call_thread_id",
        """The id of the selected Haskell thread; zero if there is none.
Usage: $hs_thread_id()
The variable $hs_thread has the same value, and a condition has it replaced by this.""",
    ),
    "hs_watch": (
        "watch.call_watch",
        """A value that changes at each write to a watched variable.
Usage: $hs_watch("EXPR", KEY, WORDS)
This is the expression of each watchpoint of "hs watch", and means nothing elsewhere.""",
    ),
    "hs_watch_if": (
        "watch.call_watch_if",
        """Whether a write to a watched variable meets a condition in Haskell.
Usage: $hs_watch_if("CONDITION", KEY)
"hs watch" and "hs condition" put such a condition in this form.""",
    ),
    "hs_catch": (
        "execution.call_catch",
        """Whether the exception that is being raised is one that "hs catch ARGUMENTS" stops for.
Usage: $hs_catch("ARGUMENTS")
This is the condition of each catchpoint, and means nothing elsewhere.""",
    ),
    "hs_trace": (
        "history.call_trace",
        """Log the calls that the program has collected, and say whether "hs trace ARGUMENTS" stops.
Usage: $hs_trace("ARGUMENTS")
This is the condition of each trace, and means nothing elsewhere.""",
    ),
    "hs_nan": (
        "history.call_nan",
        """Whether the NaN that is being returned is one that "hs catch -nan" stops for.
Usage: $hs_nan("")
This is the condition of such a catchpoint, and means nothing elsewhere.""",
    ),
}

_SETTINGS = {
    "captured-values": (
        False,
        "whether functions and thunks are printed with the values that they captured",
        '"hs print -captured" does the same for one value.',
    ),
    "force": (
        False,
        "whether printing, conditions, catchpoints and editors evaluate thunks",
        'They then work as "hs force" does.',
    ),
    "history-length": (
        2048,
        "the events that a debug build's history keeps for each capability",
        "A line takes about four, of 40 bytes each. From 16 to a million are kept.",
    ),
    "runtime-frames": (
        False,
        "whether backtraces show the runtime's own frames",
        "These are update, apply and underflow frames, each thread's outermost handler,\n"
        "and the scheduler's C functions.",
    ),
    "step-libraries": (
        False,
        "whether steps enter libraries that were built with debug data",
        "A library is a package that came with the compiler, or that the build tool fetched.",
    ),
    "force-memory": (
        1024,
        "the MiB that evaluating the thunks of one value may take",
        "Nothing is collected. A thunk may take half of what is left. Stacks get a quarter more.",
    ),
    "force-seconds": (
        2,
        "the processor time that evaluating one thunk may take",
        "After a thunk has run out, the next of the same value gets half as much.",
    ),
}


def is_haskell(elf: Elf) -> bool:
    """Return whether GHC made a file. This runs on every file that gdb loads."""
    if b"\0GHC " in b"\0" + elf.data(".comment") or elf.has(".debug-ghc-link-info"):
        return True
    # Packaging strips those sections, but leaves the needed libraries and the runtime's strings.
    if b"\0stg_" in elf.data(".dynstr") or b"\0libHS" in elf.data(".dynstr"):
        return True
    is_library = ".so" in elf.path.rpartition("/")[2]
    return not is_library and _RUNTIME_MARK in elf.constants()


HASKELL = Declaration(
    name="Haskell",
    short_name="Haskell",
    compiler="GHC",
    prefix="hs",
    package="haskell",
    detects=is_haskell,
    has_spans=True,
    has_threads=True,
    has_evaluator=True,
    has_past=True,
    commands=_COMMANDS,
    functions=_FUNCTIONS,
    settings=_SETTINGS,
    notices={
        "assigned": (
            "nothing was assigned: a Haskell value may be shared, so it cannot be changed; "
            "to compare, write == or !="
        ),
        "compared_address": (
            "`{path}` is not a number to gdb; "
            'compare it by $hs_is({path}, NUMBER) or $hs_is({path}, "TEXT")'
        ),
        "computed_with_thunk": (
            'gdb calls a thunk "optimized out" when it computes with one; '
            '$hs_forced("EXPRESSION") evaluates it first'
        ),
        "own_expression": "`print` takes C; `hs eval` takes Haskell, and evaluates what it needs",
        "own_condition": "that takes C; `hs break` and `hs condition` take a condition in Haskell",
        "copied_thunk": (
            "${name} is void, as that number is not evaluated; $hs(VARIABLE) keeps a thunk"
        ),
        "watched_variable": "`hs watch {expression}` stops at each write to an IORef, TVar or MVar",
        "crashed": "`hs why` explains this crash",
        "in_scheduler": (
            "stopped in the scheduler or the collector; the Haskell stacks are under `hs threads`"
        ),
    },
    exception_filters={
        "haskell": ("Haskell exceptions", ""),
        "haskell-uncaught": ("Haskell exceptions, when uncaught", "-uncaught"),
        "haskell-escaping": ("Haskell exceptions that leave your code", "-escaping"),
        "haskell-failure": ("Failing tests", "-failure"),
        "haskell-nan": ("Haskell NaN", "-nan"),
    },
)

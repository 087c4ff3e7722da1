"""Standard ML's commands, and how its programs are recognised.

gdb imports this file as it starts, so it imports next to nothing.
"""

from gdb_ext.binary.elf import Elf
from gdb_ext.declaration import Declaration

# One of the runtime's messages, which survives stripping.
_RUNTIME_MESSAGE = b"Missing -- at end of @MLton args.\0"

_COMMANDS = {
    "sml print": (
        "print_value.run",
        """Print a Standard ML value, as far as its layout tells.
Usage: sml print EXPR[.FIELD]...
EXPR is an address, a register or a frame's variable. FIELD is a number, from 1.""",
    ),
    "sml catch": (
        "execution.run_catch",
        """Stop where a Standard ML exception is raised, and where the runtime gives up.
Usage: sml catch [-uncaught] [NAME]...
NAME is an exception such as Subscript; without any, every exception stops.
-uncaught stops only for one that will reach the top level.
It also stops where Concurrent ML gives up because its threads are deadlocked.
This makes a breakpoint, which is listed, disabled and deleted like any other.""",
    ),
    "sml threads": (
        "threads.run_threads",
        """List the threads of Concurrent ML or MLton.Thread, and what each waits on.
Usage: sml threads [-group]
-group puts threads with the same stack on one line.""",
    ),
    "sml thread": (
        "threads.run_thread",
        """Select a Standard ML thread, or run a command in one or in all.
Usage: sml thread [N [COMMAND] | apply all COMMAND | none]
Backtraces, frame selection and printing then apply to it, until the program runs.
If it is not running, its frames come after the OS thread's own innermost one.""",
    ),
    "sml why": (
        "threads.run_why",
        """Explain a deadlock of Concurrent ML, and say who waits on each channel.
Usage: sml why
Each sentence says whether it is known or inferred.""",
    ),
    "sml break": (
        "execution.run_break",
        """Set a breakpoint on a Standard ML function or line.
Usage: sml break FUNCTION | FILE:LINE [if CONDITION]
FUNCTION may be the end of a name, where that is unambiguous.""",
    ),
}

_FUNCTIONS = {
    "sml_catch": (
        "execution.call_catch",
        """Whether the exception that is being raised is one that "sml catch ARGUMENTS" stops for.
Usage: $sml_catch("ARGUMENTS")
This is the condition of each catchpoint, and means nothing elsewhere.""",
    ),
}


def is_mlton(elf: Elf) -> bool:
    """Return whether MLton made a file. This runs on every file that gdb loads."""
    is_library = ".so" in elf.path.rpartition("/")[2]
    # Reading every library's constants would slow all programs, so a library must first
    # import GMP, as the runtime does.
    if is_library and b"\0__gmp" not in elf.data(".dynstr"):
        return False
    return _RUNTIME_MESSAGE in elf.constants()


STANDARD_ML = Declaration(
    name="Standard ML",
    short_name="SML",
    compiler="MLton",
    prefix="sml",
    package="sml",
    detects=is_mlton,
    has_spans=False,
    has_threads=True,
    has_evaluator=False,
    has_past=False,
    commands=_COMMANDS,
    functions=_FUNCTIONS,
    settings={},
    notices={"crashed": "`bt` shows the thread that was running, and `sml threads` the others"},
    exception_filters={
        "sml": ("Standard ML exceptions", ""),
        "sml-uncaught": ("Standard ML exceptions, when uncaught", "-uncaught"),
    },
)

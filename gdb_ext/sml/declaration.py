"""Standard ML's commands. gdb imports this as it starts, so it imports little."""

from gdb_ext.declaration import Declaration
from gdb_ext.sml.detect import is_mlton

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
This makes a breakpoint, which is listed, disabled and deleted like any other.""",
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

STANDARD_ML = Declaration(
    name="Standard ML",
    short_name="SML",
    compiler="MLton",
    prefix="sml",
    package="sml",
    detects=is_mlton,
    has_spans=False,
    has_threads=False,
    commands=_COMMANDS,
    functions=_FUNCTIONS,
    settings={},
    notices={},
    exception_filters={},
)

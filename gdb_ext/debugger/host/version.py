"""The version of gdb, and a name for each fault that depends on it."""

import gdb

OLDEST_GDB = 13
VERSION = gdb.VERSION


def _major_version() -> int:
    """Return gdb's major version. Words may surround it, as in "Fedora Linux 13.1-3.fc38"."""
    words = "".join(char if char.isdigit() or char == "." else " " for char in VERSION).split()
    return next((int(word.partition(".")[0]) for word in words if word[0].isdigit()), OLDEST_GDB)


MAJOR = _major_version()
# gdb aborts when it unloads a file, if a breakpoint has its function from one debug file and its
# line from another.
ABORTS_ON_UNLOADING = MAJOR >= 16
# On `run`, gdb does not notice that the program has been rebuilt.
MISSES_REBUILDS = MAJOR >= 16
# If `rwatch` or `awatch` fails on a local variable, gdb keeps a pointer to the freed watchpoint,
# and can hang later.
LEAKS_FAILED_WATCHPOINTS = MAJOR < 16
# gdb leaves a register overwritten if a signal arrives while it steps a displaced copy of an
# instruction whose operand is relative to the pc.
CORRUPTS_DISPLACED_STEPS = MAJOR == 13
# Where blocks overlap, gdb takes the one that starts last, even if some are not contiguous.
ORDERS_BLOCKS_BY_START = MAJOR >= 18

"""`fun-gdb`: gdb with the extension loaded."""

from __future__ import annotations

import os
import site
import sys

import gdb_ext
from gdb_ext.inherited import inherited


def source_line() -> str:
    """Return the gdb command that loads the extension. The path needs no quoting in `source`."""
    return "source " + os.path.join(os.path.dirname(os.path.abspath(gdb_ext.__file__)), "load.py")


def installation_line() -> str:
    """Return the gdb command that tells `load.py` about this interpreter and its packages."""
    return f"python fun_gdb_installation = {(sys.executable, site.getsitepackages())!a}"


def gdb_program() -> str:
    return os.environ.get("GDB") or "gdb"


def main() -> int:
    program = gdb_program()
    loading = ["-iex", installation_line(), "-iex", source_line()]
    try:
        inherited().become([program, *loading, *sys.argv[1:]])
    except OSError as error:
        print(
            f"fun-gdb: cannot run {program}: {error.strerror}; install gdb or set GDB",
            file=sys.stderr,
        )
        return 127

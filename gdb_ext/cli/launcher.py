"""`fun-gdb`: gdb with the extension loaded."""

from __future__ import annotations

import os
import re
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


def _asks_for_dap(arguments: list[str]) -> bool:
    own = re.split(r"\0--?ar(?:gs?)?\0", "\0".join(["", *arguments]))[0]
    return bool(re.search(r"\0--?(?:i|ui|int[a-z]*)[=\0]dap(?:\0|$)", own))


def _is_gdb_14(program: str) -> bool:
    import subprocess

    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    banner, _ = inherited().start([program, "--version"], **pipes).communicate()
    version = re.search(rb"\s(\d+)\.\d", re.sub(rb"\(.*?\)", b"", banner.partition(b"\n")[0]))
    return version is not None and version[1] == b"14"


def _hold_requests() -> str:
    """Put an empty pipe in place of our input. Return the gdb command that undoes this.

    gdb 14 serves an editor from a thread that starts before any script can run. It would answer
    `initialize` without our capabilities, and give `launch` to its own handler.
    """
    requests = os.dup(0)
    reader, writer = os.pipe()
    os.dup2(reader, 0)
    os.close(reader)
    os.set_inheritable(requests, True)
    os.set_inheritable(writer, True)
    module = "__import__('importlib').import_module('gdb_ext.debugger.editors.dap_input')"
    return f"python {module}.release({requests}, {writer})"


def main() -> int:
    return become_gdb(sys.argv[1:])


def become_gdb(arguments: list[str]) -> int:
    """Replace this process with gdb. Return an exit status only if that fails."""
    program = gdb_program()
    loading = ["-iex", installation_line(), "-iex", source_line()]
    try:
        if _asks_for_dap(arguments) and _is_gdb_14(program):
            loading += ["-iex", _hold_requests()]
        inherited().become([program, *loading, *arguments])
    except OSError as error:
        print(
            f"fun-gdb: cannot run {program}: {error.strerror}; install gdb or set GDB",
            file=sys.stderr,
        )
        return 127

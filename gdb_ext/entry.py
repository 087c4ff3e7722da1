"""`fun-gdb-python`, by which the scripts in bin/ reach the interpreter that installed them."""

import os
import sys
from importlib import import_module

from gdb_ext.inherited import inherited

_MODULES = {
    "fun-debug": "gdb_ext.cli.debug",
    "fun-gdb": "gdb_ext.cli.launcher",
    "fun-ghc": "gdb_ext.haskell.recorder.driver",
    "fun-inspect": "gdb_ext.cli.main",
}


def main() -> int:
    """Run the command whose path is the first argument."""
    del sys.argv[0]
    module = _MODULES.get(os.path.basename(sys.argv[0])) if sys.argv else None
    if module is None:
        print(f"fun-gdb-python: run one of {', '.join(_MODULES)} instead", file=sys.stderr)
        return 2
    inherited()  # This takes the script's record out of the environment.
    status: int = import_module(module).main()
    return status

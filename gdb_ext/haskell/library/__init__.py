"""Printers that show library types by their meaning. Start with registry.py.

docs/values.md tells users how to add a printer, with the `printer` that is exported here.
"""

# Importing these modules registers the built-in printers, before any of a user's can replace one.
from gdb_ext.haskell.library import (  # noqa: F401
    arrays,
    base,
    concurrency,
    containers,
    formats,
    sequences,
)
from gdb_ext.haskell.library.registry import printer

__all__ = ["printer"]

"""Printers that show library types by their meaning. docs/values.md tells how to add one."""

from gdb_ext.haskell.library import arrays, base, concurrency, containers, formats, sequences
from gdb_ext.haskell.library.registry import printer, printer_for

__all__ = [
    "arrays",
    "base",
    "concurrency",
    "containers",
    "formats",
    "printer",
    "printer_for",
    "sequences",
]

"""Printers that show library types by their meaning. docs/values.md tells how to add one."""

from gdb_ext.haskell.library import base, containers, sequences
from gdb_ext.haskell.library.registry import printer, printer_for

__all__ = ["base", "containers", "printer", "printer_for", "sequences"]

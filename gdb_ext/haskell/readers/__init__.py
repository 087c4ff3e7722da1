"""Reads GHC's DWARF and our `.debug_fun` into plain data. Start with dwarf_procedures.py."""

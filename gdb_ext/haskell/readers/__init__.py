"""Reads source files and GHC's DWARF into plain data. Start with dwarf_procedures.py."""

"""Readers for the standard formats, ELF and DWARF. Nothing here knows a language or our index.

Damaged bytes raise `BadDataError` and nothing else. Start with elf.py.
"""

"""Fills the gaps in gdb's Python API, and works round the faults of single versions.

gdb is the *host* in which the extension runs.
No other room reads the text that gdb prints, or tests its version. Start with queries.py.
"""

"""Our gdb commands, with one file for each family. Start with table.py.

A command is a function of the `Extension`, the name of its prefix's language, and its argument.
"""

"""Keeps gdb's C expressions from harming a language's values, or from misreading them.

Start with conditions.py.
"""

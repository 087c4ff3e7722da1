"""Processors: register names, calling conventions and instruction encodings.

Shared code asks an `Architecture` for these, and names no register. Start with architecture.py.
"""

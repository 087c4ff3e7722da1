"""Builds the index of a binary. This runs once for each binary, and the result is cached.

A *unit* is one module's debug data, and a *procedure* is one function, thunk or action in it.
Start with whole_file.py, and then module.py, which lists the passes over one unit.
"""

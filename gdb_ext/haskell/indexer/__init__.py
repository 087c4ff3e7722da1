"""Builds the index of a binary, in parts that are cached and serve again after a rebuild.

A *unit* is one module's debug data, and a *procedure* is one function, thunk or action in it.
Start with whole_file.py. plan.py cuts the code into parts, cached_parts.py finds those that are
unchanged, and part.py builds the others. module.py lists the passes over one unit.
"""

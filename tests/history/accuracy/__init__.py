"""Compares `hs history` and `hs trace` with the log of a traced copy of the program.

Start with running.py. tests/programs/workload has the program.
"""

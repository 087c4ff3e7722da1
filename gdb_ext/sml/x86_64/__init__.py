"""Reads the x86-64 code of MLton's two generators, the native one and the one that writes C.

The rest of sml/ comes in through backend.py. Start with dataflow.py.
"""

"""Reads the x86-64 code of MLton's two generators, the native one and the one that writes C.

A *chunk* is a C function that holds many SML functions. Start with dataflow.py.
"""

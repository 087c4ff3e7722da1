"""Heap objects as values. They are read, and never evaluated.

A *closure* is GHC's word for any heap object. Start with closure.py, and then inspector.py.
"""

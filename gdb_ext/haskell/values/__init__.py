"""Heap objects as values. This folder only reads them; ../forcing evaluates them.

A *closure* is GHC's word for any heap object. Start with closure.py, and then inspector.py.
"""

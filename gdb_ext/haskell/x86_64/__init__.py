"""Every register and instruction sequence of GHC's x86-64 back end that we rely on.

Start with backend.py.
"""

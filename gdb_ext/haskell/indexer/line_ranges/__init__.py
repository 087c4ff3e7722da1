"""Gives each address of a procedure a name, a position and, if it is inlined code, a caller.

A block's position is certain only at its start, because GHC lets it cover all that follows. Start
with finder.py.
"""

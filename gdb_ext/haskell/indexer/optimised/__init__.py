"""The passes that restore what GHC's optimiser hid: inlined calls, join points and shared code.

They add blocks to a unit's tree, and rename blocks. Start with inlined_calls.py.
"""

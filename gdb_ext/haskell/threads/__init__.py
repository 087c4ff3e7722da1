"""The state of each Haskell thread, and the explanation of a hang. Start with thread.py."""

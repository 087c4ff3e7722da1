"""The state of each Haskell thread, and what it waits on. Start with thread.py."""

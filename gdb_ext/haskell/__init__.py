"""Haskell, as GHC compiles it. Start with runtime.py, which joins the rooms below it."""

"""Watchpoints on a language's mutable variables. Start with watches.py."""

"""Explains why a program does not go on. Start with `explain.py`."""

"""Explains why a program died. Start with `deaths.py`."""

"""Runs a program's code in a throw-away process. Start with `process.py`."""

"""Checks the debugger against generated programs that report their own truth.

`python -m tests.oracle` makes a long run. Start with generator.py, and then judge.py.
"""

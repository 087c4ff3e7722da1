"""Catchpoints: breakpoints where a language raises an exception. Start with catchpoints.py."""

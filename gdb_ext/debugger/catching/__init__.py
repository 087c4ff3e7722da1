"""Catchpoints: breakpoints where a language raises an exception."""

"""Builds the index of a binary. This runs once for each binary, and the result is cached.

A *survey* is what one function adds to the index. Start with indexer.py.
"""

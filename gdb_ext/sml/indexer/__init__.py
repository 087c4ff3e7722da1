"""Builds the index of a binary. This runs once for each binary, and the result is cached.

whole_file.py joins the surveys that the processor's back end makes of each function.
"""

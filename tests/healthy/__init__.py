"""Looks at healthy programs many times, and counts the findings, which should be none.

`make healthy` runs this. docs/accuracy.md has the method and the figures.
"""

"""Says why the garbage collector dominates a profile. Start with watch.py.

Each diagnosis is a file with a function `diagnose`, which is given the `Evidence` and returns a
`Diagnosis` or None. watch.py lists them.
"""

"""Our own format: what is known about the code in one binary, cached on disk and handed to gdb.

An index holds *routines*, *line ranges*, *stops*, *targets* and *scopes*. Start with schema.py,
which
defines them.
"""

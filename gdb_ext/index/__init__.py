"""Our own format: what is known about the code in one binary, cached on disk and handed to gdb.

An index holds *routines*, *line ranges*, *stops*, *targets* and *scopes*. Start with schema.py,
which defines them. builder.py writes an index, reader.py reads it, and symbol_file.py turns it into
DWARF for gdb.
"""

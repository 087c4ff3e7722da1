"""Our own format: what is known about the code in one binary, cached on disk and handed to gdb.

An index is a list of *parts*, which hold *routines*, *line ranges*, *stops*, *targets* and
*scopes*. Start with schema.py, which defines them. builder.py writes an index, reader.py and
part.py read it, and symbol_file.py turns it into DWARF for gdb. reuse.py is how work that was done
for one build of a program is found again for the next.
"""

"""Source variables: how gdb is told of them, and how they are read. Start with contents.py."""

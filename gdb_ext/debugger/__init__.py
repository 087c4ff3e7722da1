"""The only code that imports gdb. Start with bootstrap.py, and then extension.py."""

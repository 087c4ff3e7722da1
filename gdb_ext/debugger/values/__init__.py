"""Shows a language's values in gdb. Start with `pretty_printers.py`."""

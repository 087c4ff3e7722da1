"""Shows a language's frames and threads in gdb. Start with `unwinder.py`."""

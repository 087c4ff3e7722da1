"""A live process or a core dump, read without gdb. Start with live.py."""

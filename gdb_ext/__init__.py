"""fun-gdb: GDB for compiled functional programs."""

__version__ = "0.1.0"

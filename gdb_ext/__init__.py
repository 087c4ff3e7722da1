"""fun-gdb: GDB for compiled functional programs. `load.py` and `entry.py` are the two ways in."""

__version__ = "0.1.0"

# gdb's Python is not the one that installed this package. Within gdb, `load.py` sets these to the
# installing interpreter and its folders of packages, if `fun-gdb` named them.
installed_python = ""
site_packages: "list[str]" = []

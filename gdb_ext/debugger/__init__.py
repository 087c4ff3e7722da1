"""The only code that imports gdb. Start with bootstrap.py, and then extension.py.

Two of gdb's habits shape this folder. Any `gdb.execute` from a printer or a stop event makes gdb
run the breakpoint's commands early. And gdb calls event handlers in the order of their connection.
"""

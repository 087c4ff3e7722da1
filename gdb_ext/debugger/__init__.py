"""The only code that imports gdb."""

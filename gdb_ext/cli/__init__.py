"""The fun-gdb and fun-inspect programs: argument parsing and printing. Start with main.py."""

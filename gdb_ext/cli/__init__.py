"""The fun-gdb and fun-inspect programs: argument parsing and printing.

Start with main.py, which lists the commands of fun-inspect. launcher.py is fun-gdb.
"""

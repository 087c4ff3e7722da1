"""`fun-inspect gdbinit`: prints the lines that make a plain gdb load the extension."""

import argparse

from gdb_ext.cli.launcher import installation_line, source_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: fun-inspect gdbinit >> ~/.gdbinit"


def run(arguments: argparse.Namespace) -> int:
    print(installation_line())
    print(source_line())
    return 0

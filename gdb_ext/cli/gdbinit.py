"""`fun-inspect gdbinit`: prints the line that makes a plain gdb load the extension."""

import argparse

from gdb_ext.cli.launcher import source_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: fun-inspect gdbinit >> ~/.gdbinit"


def run(arguments: argparse.Namespace) -> int:
    print(source_line())
    return 0

"""`fun-inspect gdbinit`."""

import argparse

from gdb_ext.cli.launcher import source_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: fun-inspect gdbinit >> ~/.gdbinit"


def run(arguments: argparse.Namespace) -> int:
    print(source_line())
    return 0

"""What fun-inspect says on standard error."""

import sys

from gdb_ext.text import printable


def say(message: str) -> None:
    print(f"fun-inspect: {printable(message)}", file=sys.stderr)

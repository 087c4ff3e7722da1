"""Opens binaries for the command line."""

from __future__ import annotations

import sys

from gdb_ext.binary.elf import Elf
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from gdb_ext.render.progress import Progress
from gdb_ext.text import printable


def say(message: str) -> None:
    print(f"fun-inspect: {printable(message)}", file=sys.stderr)


def open_image(path: str) -> Image:
    """The file, indexed if a supported compiler made it."""
    image = Image(Elf(path))
    if language := language_of(image.elf):
        image.load_index(language, Progress(f"indexing {image.name}", say))
    return image

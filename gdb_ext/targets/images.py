"""Opens binaries outside gdb."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.binary.elf import Elf
from gdb_ext.indexing import load_index
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image


def open_image(path: str, say: Callable[[str], None]) -> Image:
    """Return the file, indexed if a supported compiler made it. `say` hears of progress."""
    image = Image(Elf(path))
    if language := language_of(image.elf):
        load_index(image, language, say)
    return image

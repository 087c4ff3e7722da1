"""Tells whether MLton made a file. gdb asks of every file it loads, so this imports little."""

from gdb_ext.binary.elf import Elf

# One of the runtime's messages, which survives stripping.
_RUNTIME_MESSAGE = b"Missing -- at end of @MLton args.\0"


def is_mlton(elf: Elf) -> bool:
    is_library = ".so" in elf.path.rpartition("/")[2]
    # Reading every library's constants would slow all programs, so a library must first
    # import GMP, as the runtime does.
    if is_library and b"\0__gmp" not in elf.data(".dynstr"):
        return False
    return _RUNTIME_MESSAGE in elf.constants()

"""Tells whether GHC made a file. It runs on every file that gdb loads, so it imports little."""

from gdb_ext.binary.elf import Elf

_RUNTIME_MARK = b'[("GHC RTS", "YES")'  # What `+RTS --info` starts with.


def is_haskell(elf: Elf) -> bool:
    if b"\0GHC " in b"\0" + elf.data(".comment") or elf.has(".debug-ghc-link-info"):
        return True
    # Packaging strips those sections, but leaves the needed libraries and the runtime's strings.
    if b"\0stg_" in elf.data(".dynstr") or b"\0libHS" in elf.data(".dynstr"):
        return True
    is_library = ".so" in elf.path.rpartition("/")[2]
    return not is_library and _RUNTIME_MARK in elf.constants()

"""Opens binaries outside gdb, and reads the memory that their files supply."""

from __future__ import annotations

from collections.abc import Callable

from gdb_ext.binary import debuginfod
from gdb_ext.binary.debug_file import DEFAULT_DIRECTORIES
from gdb_ext.binary.elf import SHF_ALLOC, SHF_WRITE, Elf
from gdb_ext.errors import BadDataError, MemoryFaultError
from gdb_ext.index_loader import load_index
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image, Program
from gdb_ext.parallel import unnamed_file

VDSO = "[vdso]"


def open_image(path: str, say: Callable[[str], None], sysroot: str = "") -> Image:
    """Return the file, indexed if a supported compiler made it. `say` hears of progress."""
    image = open_unindexed(path, sysroot)
    if language := language_of(image.elf):
        load_index(image, language, say)
    return image


def open_unindexed(path: str, sysroot: str = "") -> Image:
    """Return the file without an index. Its debug file is looked for under `sysroot` first."""
    roots = dict.fromkeys((sysroot, ""))
    directories = [root + directory for root in roots for directory in DEFAULT_DIRECTORIES]
    image = Image(Elf(path), directories)
    image.may_download = debuginfod.is_configured()
    return image


def open_vdso(contents: bytes) -> Image | None:
    """Open the vDSO from memory. It has no file, and a thread that reads the clock is in it."""
    try:
        with open(unnamed_file(), "wb", buffering=0) as copy:
            copy.write(contents)
            elf = Elf(f"/proc/self/fd/{copy.fileno()}")
    except (OSError, BadDataError):
        return None
    elf.path = VDSO
    return Image(elf)


def unchanging_bytes(program: Program, address: int, size: int) -> bytes:
    """Read up to `size` bytes of code or constants from their file. Writable data gives none."""
    if (mapping := program.mapping_at(address)) is None:
        return b""
    elf, address = mapping.image.elf, address - mapping.bias
    for section in elf.all_sections:
        is_constant = section.flags & (SHF_ALLOC | SHF_WRITE) == SHF_ALLOC
        if is_constant and 0 <= address - section.address < section.size:
            return elf.read(address, size)
    return b""


def joined(read_part: Callable[[int, int], bytes], address: int, size: int) -> bytes:
    """Read exactly `size` bytes, by calling a function that may return fewer."""
    data = b""
    while len(data) < size:
        part = read_part(address + len(data), size - len(data))
        if not part:
            raise MemoryFaultError(address + len(data))
        data += part
    return data

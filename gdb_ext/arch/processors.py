"""The supported processors."""

import os

from gdb_ext.arch.aarch64.description import AARCH64
from gdb_ext.arch.architecture import Architecture
from gdb_ext.arch.x86_64.description import X86_64

SUPPORTED = {arch.elf_machine: arch for arch in (X86_64, AARCH64)}
# The names of unsupported processors, for messages, by their numbers in elf.h.
OTHER_NAMES = {3: "i386", 20: "PowerPC", 21: "PowerPC 64", 22: "s390", 40: "ARM", 243: "RISC-V"}


def processor_named(name: str) -> Architecture | None:
    """Return the processor that `uname -m`, gdb or a compiler's target triple names."""
    name = name.replace("-", "_")
    return next((arch for arch in SUPPORTED.values() if arch.folder in name), None)


# The processor that we run on, and so can trace. On any other, no process has a supported file.
NATIVE = processor_named(os.uname().machine) or X86_64

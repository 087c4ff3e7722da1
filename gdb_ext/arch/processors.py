"""The supported processors."""

from gdb_ext.arch.x86_64.description import X86_64

SUPPORTED = {arch.elf_machine: arch for arch in (X86_64,)}
NATIVE = X86_64  # The processor that fun-inspect itself runs on, and so can trace.
# The names of unsupported processors, for messages, by their numbers in elf.h.
OTHER_NAMES = {3: "i386", 20: "PowerPC", 21: "PowerPC 64", 22: "s390", 40: "ARM", 183: "AArch64"}

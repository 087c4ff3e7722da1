"""The supported processors."""

from gdb_ext.arch.x86_64.description import X86_64

SUPPORTED = {each.elf_machine: each for each in (X86_64,)}
NATIVE = X86_64  # The one that fun-inspect itself runs on, and so can trace.
# For messages, by their numbers in elf.h.
OTHER_NAMES = {3: "i386", 20: "PowerPC", 21: "PowerPC 64", 22: "s390", 40: "ARM", 183: "AArch64"}

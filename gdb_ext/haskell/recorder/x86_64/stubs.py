"""The x86-64 code that a module with probes gets. R1 to R6 are rbx, r14, rsi, rdi, r8 and r9."""

from __future__ import annotations

STOP = bytes.fromhex("90")  # nop
JUMP = bytes.fromhex("41ffe1")  # jmp *%r9

RETURN_NODE = "mov %r14, %rbx\njmp *(%rbp)"
RUN_BODY = "mov %rsi, %rbx\njmp stg_ap_p_fast@PLT"
CALL = "mov %rsi, %rbx\nmov %rdi, %r14\nmov %r8, %rsi\nmov %r9, %rdi\njmp {}@PLT"


def with_direct_sites(assembly: str) -> str:
    return assembly  # The linker relaxes such loads by itself.

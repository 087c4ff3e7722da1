"""The x86-64 code that a module with probes gets. R1 to R6 are rbx, r14, rsi, rdi, r8 and r9."""

from __future__ import annotations

STOP = bytes.fromhex("90")  # nop
JUMP = bytes.fromhex("41ffe1")  # jmp *%r9

_RETURN_NODE = "mov %r14, %rbx\njmp *(%rbp)"
_RUN_BODY = "mov %rsi, %rbx\njmp stg_ap_p_fast@PLT"
_ARGUMENTS = "mov %rsi, %rbx\nmov %rdi, %r14\nmov %r8, %rsi\nmov %r9, %rdi"
_ROUTINES = {
    _RETURN_NODE: [f"{kind}{count}" for kind in ("bind", "fill") for count in range(1, 5)],
    _RUN_BODY: [f"enter{count}" for count in range(4)],
    **{
        f"{_ARGUMENTS}\njmp stg_ap_{'p' * count or '0'}_fast@PLT": [f"call{count}"]
        for count in range(4)
    },
}


def _weak(name: str) -> str:
    return f".weak stg_fun_{name}\n.hidden stg_fun_{name}\nstg_fun_{name}:\n"


# These let the module run where runtime/probes.cmm is not linked: in GHC itself, for Template
# Haskell, and in a shared library.
FALLBACKS = '.section .text.fun_fallbacks,"ax",@progbits\n' + "".join(
    "".join(map(_weak, names)) + code + "\n" for code, names in _ROUTINES.items()
)

"""The AArch64 code that a module with probes gets. R1 to R6 are x22 to x27, and Sp is x20."""

from __future__ import annotations

import re

STOP = bytes.fromhex("1f2003d5")  # nop
JUMP = bytes.fromhex("60031fd6")  # br x27

RETURN_NODE = "mov x22, x23\nldr x17, [x20]\nbr x17"
RUN_BODY = "mov x22, x24\nb stg_ap_p_fast"
CALL = "mov x22, x24\nmov x23, x25\nmov x24, x26\nmov x25, x27\nb {}"

_PAGE = re.compile(r":got:(\.Lfun_site\d+)")
_LOAD = re.compile(r"ldr (x\d+), \[\s*(x\d+), #?:got_lo12:(\.Lfun_site\d+)\s*\]")


def with_direct_sites(assembly: str) -> str:
    """GNU ld gives all the local labels of a section one entry in that table."""
    return _LOAD.sub(r"add \1, \2, :lo12:\3", _PAGE.sub(r"\1", assembly))

"""Writes a record of `.debug_fun` as assembly."""

from __future__ import annotations

from collections.abc import Iterable

from gdb_ext.haskell.readers.debug_fun import SECTION

_BYTES_PER_LINE = 256


def record_section(header: bytes, labels: Iterable[str], packed: bytes) -> str:
    """Return the section, with the address of each label between its two runs of bytes."""
    lines = [f'\n.section {SECTION},"",@progbits', _bytes(header)]
    lines += (f".quad {label}" for label in labels)
    lines += (
        _bytes(packed[at : at + _BYTES_PER_LINE]) for at in range(0, len(packed), _BYTES_PER_LINE)
    )
    return "\n".join(lines) + "\n"


def _bytes(data: bytes) -> str:
    return ".byte " + ",".join(map(str, data))

"""What the whole index needs to know of a part. It is plain data, and holds no address."""

from __future__ import annotations

from typing import Any, TypedDict


class ModuleSummary(TypedDict):
    source: str  # The path of the module's source, if that matches the binary.
    lacks_source: bool
    doubtful: list[str]  # Sources that were missing, did not match, or could not be checked.
    record: str  # The digest of its record in .debug_fun, if it has one.
    has_notes: bool
    has_blocks: bool
    stubs_size: int  # Zero unless the module has probes, and the linker has kept their stubs.


class PartSummary(TypedDict):
    # For each module of the part's plan: its summary, or how its debug data is damaged.
    units: list[ModuleSummary | str]
    probed: list[ModuleSummary | str]
    claims: tuple[Any, ...]  # The fields of `Claims`.
    type_names: list[str]
    stop_count: int
    has_lines: bool
    has_own_code: bool
    has_source: bool

"""The functions of one C unit, and the calls inlined in them, read with pyelftools.

A trace touches few units and addr2line caches its answers, so this path is cold. Importing
pyelftools is not cheap, so import this module only when a unit is needed.
"""

from __future__ import annotations

import contextlib
import inspect
import io
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError
from gdb_ext.text import decode

_SECTIONS = "info abbrev str line_str str_offsets addr ranges rnglists loclists".split()
_PARAMETERS = [name for name in inspect.signature(DWARFInfo).parameters if name.endswith("_sec")]
_INLINED = "DW_TAG_inlined_subroutine"
_ORIGINS = ("DW_AT_abstract_origin", "DW_AT_specification")
_IN_ANOTHER_FILE = ("DW_FORM_GNU_ref_alt", "DW_FORM_ref_sup4", "DW_FORM_ref_sup8")
_MAX_ORIGINS = 8


class Scope(NamedTuple):
    name: str
    linkage_name: str
    ranges: list[tuple[int, int]]
    caller: Scope | None  # What it was inlined into.
    call: tuple[int, int, int]  # File number, line and column of that call.


class UnitReader:
    """Reads one unit. It is not shared, because pyelftools keeps every entry that it has read."""

    def __init__(self, elf: Elf, offset: int) -> None:
        sections: dict[str, Any] = dict.fromkeys(_PARAMETERS)
        for name in _SECTIONS:
            if data := elf.data(f".debug_{name}"):
                section = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
                sections[f"debug_{name}_sec"] = section
        with _as_bad_data():
            self._info = DWARFInfo(DwarfConfig(True, "x64", 8), **sections)
            self._unit = self._info.get_CU_at(offset)
            self._root = self._unit.get_top_DIE()
        self.directory = _text(self._root, "DW_AT_comp_dir")

    def ranges(self) -> list[tuple[int, int]]:
        with _as_bad_data():
            return self._ranges(self._root)

    def scopes(self) -> list[Scope]:
        """Return the unit's functions and inlined calls, each after the one that contains it."""
        found = []
        enclosing: list[Scope | None] = [None]
        with _as_bad_data():
            for entry in self._unit.iter_DIEs():
                if entry.is_null():
                    del enclosing[max(len(enclosing) - 1, 1) :]
                    continue
                scope = enclosing[-1]
                if entry.tag in ("DW_TAG_subprogram", _INLINED) and (ranges := self._ranges(entry)):
                    file, line, column = (
                        _number(entry, f"DW_AT_call_{part}") for part in ("file", "line", "column")
                    )
                    caller = scope if entry.tag == _INLINED else None
                    scope = Scope(*_names(entry), ranges, caller, (file, line, column))
                    found.append(scope)
                if entry.has_children:
                    enclosing.append(scope)
        return found

    def _ranges(self, entry: DIE) -> list[tuple[int, int]]:
        if "DW_AT_ranges" in entry.attributes:
            return list(self._listed_ranges(_number(entry, "DW_AT_ranges")))
        high = entry.attributes.get("DW_AT_high_pc")
        if high is None or not isinstance(high.value, int):
            return []
        low = _number(entry, "DW_AT_low_pc")
        return [
            (low, high.value if str(high.form).startswith("DW_FORM_addr") else low + high.value)
        ]

    def _listed_ranges(self, offset: int) -> Iterator[tuple[int, int]]:
        lists = self._info.range_lists()
        base = _number(self._root, "DW_AT_low_pc")
        for each in lists.get_range_list_at_offset(offset, self._unit) if lists else ():
            if isinstance(each, BaseAddressEntry):
                base = each.base_address
            else:
                start = 0 if each.is_absolute else base
                yield start + each.begin_offset, start + each.end_offset


@contextlib.contextmanager
def _as_bad_data() -> Iterator[None]:
    """Turn pyelftools' errors, which damaged bytes can give any type, into BadDataError."""
    try:
        yield
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        if not any(frame.f_globals["__name__"].startswith("elftools.") for frame, _ in frames):
            raise
        raise BadDataError(str(error)) from error


def _names(entry: DIE) -> tuple[str, str]:
    """Return an entry's name and linkage name.

    An inlined call or an optimised copy has them on the entry that it refers to.
    """
    name = linkage_name = ""
    for _ in range(_MAX_ORIGINS):
        name = name or _text(entry, "DW_AT_name")
        for attribute in ("DW_AT_linkage_name", "DW_AT_MIPS_linkage_name"):
            linkage_name = linkage_name or _text(entry, attribute)
        origin = next((each for each in _ORIGINS if each in entry.attributes), None)
        if origin is None or entry.attributes[origin].form in _IN_ANOTHER_FILE:
            break
        entry = entry.get_DIE_from_attribute(origin)
    return name, linkage_name


def _text(entry: DIE, name: str) -> str:
    attribute = entry.attributes.get(name)
    return decode(attribute.value) if attribute and isinstance(attribute.value, bytes) else ""


def _number(entry: DIE, name: str) -> int:
    attribute = entry.attributes.get(name)
    return attribute.value if attribute and isinstance(attribute.value, int) else 0

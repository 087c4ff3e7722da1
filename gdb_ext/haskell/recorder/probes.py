"""Adds the stubs of a module's probes, and its `.debug_fun` record, to its assembly."""

from __future__ import annotations

import re
from importlib import import_module
from typing import Any, Protocol

from gdb_ext.errors import InspectError
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.debug_fun import Summary
from gdb_ext.haskell.readers.site_table import (
    NONE,
    ProbeSite,
    Role,
    SiteTable,
    Use,
    node_depths,
)
from gdb_ext.haskell.recorder.record_text import record_section
from gdb_ext.haskell.recorder.site_analysis import Action, Probe, SiteAnalysis

_SITE = re.compile(r"\.Lfun_site(\d+)")
_END_OF_PROCEDURE = re.compile(r"^\t\.size (\S+), \.-\1$", re.MULTILINE)
_LOCAL_PROCEDURE = re.compile(r"\.L\w+_info\b")
_SITE_OR_CLOSURE = re.compile(rf"{_SITE.pattern}|(\.L\w+)_(?:info|closure)\b")
_STUBS = ".Lfun_stubs"
_HEADER_BYTES = _ALIGNMENT = 4
_WAITING_BYTES = 4  # One for each way of waiting, and one more, as a pc is just past its byte.
_MAX_DEPTH = 0xFFFF
# A site's flags, from runtime/layout.h.
_IS_STEP, _STARTS_CALL, _IS_ENTRY, _IS_KEPT = 1, 2, 4, 8
_ACTION_FLAGS = (0, 32, 16, 32, 64, 32)  # By `Action`.
_RESULT_FLAGS = (0, 4, 4 | 16, 4 | 8)  # By `Outcome`.


class StubCode(Protocol):
    """What `<Architecture.folder>/stubs.py` defines."""

    STOP: bytes  # An instruction that does nothing.
    JUMP: bytes  # A jump to the address in R6.
    # Assembly for probes that only run their expression.
    RETURN_NODE: str  # Return R2.
    RUN_BODY: str  # Apply R3 to R2.
    CALL: str  # Move R3 to R6 down to R1 to R4, and jump to the symbol that is put in the braces.

    def with_direct_sites(self, assembly: str) -> str:
        """Return assembly that reaches its sites without the global offset table."""


def with_probes(
    assembly: str,
    summary: Summary,
    lowered: dict[str, Any],
    directory: str,
    unit: str,
    processor: str,
) -> str:
    code: StubCode = import_module(f"{__package__}.{processor}.stubs")
    analysis = SiteAnalysis(lowered, set(map(int, _SITE.findall(assembly))))
    stubs, sites, size = _stubs(analysis, node_depths(lowered["nodes"]), code)
    text, procedures = _with_ends(code.with_direct_sites(assembly), analysis)
    table = SiteTable(
        directory,
        unit,
        lowered["files"],
        lowered["variables"],
        lowered["scopes"],
        lowered["nodes"],
        sorted(set(map(tuple, lowered["slots"]))),
        analysis.places,
        sites,
        len(code.STOP),
        len(code.JUMP),
        size,
        list(procedures.values()),
    )
    labels = [_STUBS]
    for number, label in enumerate(procedures):
        labels += (label, f".Lfun_end{number}")
    header, packed = debug_fun.encode_probed(summary, table._asdict(), len(labels))
    fallbacks = _fallbacks(code) if lowered["nodes"] else ""
    return text + stubs + fallbacks + record_section(header, labels, packed)


def _fallbacks(code: StubCode) -> str:
    """Return weak probes, which let the module run where runtime/probes.cmm is not linked.

    That is in GHC itself, for Template Haskell, and in a shared library.
    """
    routines = {
        code.RETURN_NODE: [f"{kind}{count}" for kind in ("bind", "fill") for count in range(1, 5)],
        code.RUN_BODY: [f"enter{count}" for count in range(4)],
    }
    for count in range(4):
        routines[code.CALL.format(f"stg_ap_{'p' * count or '0'}_fast")] = [f"call{count}"]
    lines = ['.section .text.fun_fallbacks,"ax",@progbits', f".balign {_ALIGNMENT}"]
    for body, names in routines.items():
        lines += (f".weak stg_fun_{n}\n.hidden stg_fun_{n}\nstg_fun_{n}:" for n in names)
        lines.append(body)
    return "\n".join(lines) + "\n"


def _stubs(
    analysis: SiteAnalysis, depths: list[int], code: StubCode
) -> tuple[str, list[ProbeSite], int]:
    """Return the stubs' assembly, their sites and their size. Those of one frame lie together."""
    if max(depths, default=0) > _MAX_DEPTH:
        raise InspectError(f"more than {_MAX_DEPTH:,} scopes are nested")
    places, probes = analysis.places, analysis.probes
    lines = ['\n.section .text.fun_stubs,"ax",@progbits', f".balign {_ALIGNMENT}", f"{_STUBS}:"]
    sites, size = [], 0
    for number in sorted(probes, key=lambda n: (places[probes[n].place][-2:], probes[n].place)):
        probe = probes[number]
        stops = analysis.stops_of(probe)
        flags = _flags(analysis, probe, stops)
        body = code.STOP * len(stops) + code.JUMP + bytes(_WAITING_BYTES)
        body += bytes(-len(body) % _ALIGNMENT)
        header = depths[probe.node] | _RESULT_FLAGS[probe.outcome] << 16 | flags << 24
        lines.append(f".long {header}\n.Lfun_site{number}:")
        lines.append(".byte " + ",".join(map(str, body)))
        is_action = probe.action > Action.PLAIN_FUNCTION
        offset = size + _HEADER_BYTES
        traits = analysis.is_thunk(probe), is_action, probe.action == Action.TAKES_CONTINUATION
        sites.append(ProbeSite(offset, stops, probe.place, probe.node, *traits))
        size = offset + len(body)
    return "\n".join(lines) + "\n", sites, size


def _flags(analysis: SiteAnalysis, probe: Probe, stops: list[tuple[int, int]]) -> int:
    flags = _STARTS_CALL if probe.starts_call else 0
    if any(use & Use.STEP for _, use in stops):
        flags |= _IS_STEP
    # A function's wrapper serves only to stop at each call.
    acts = probe.action > Action.PLAIN_FUNCTION or (probe.action and stops)
    if acts:
        flags |= _ACTION_FLAGS[probe.action]
    own = probe.passed or [probe.place]
    if any(analysis.places[place].role in (Role.ENTRY, Role.VALUE) for place in own):
        flags |= (0 if probe.is_entered else _IS_ENTRY) | (_IS_KEPT if acts else 0)
    return flags


def _with_ends(assembly: str, analysis: SiteAnalysis) -> tuple[str, dict[str, int]]:
    """Return the assembly with a label after each procedure, and a place in each procedure.

    One that has a symbol and no probe is left out, as its symbol names it better.
    """
    pieces, start = [], 0
    procedures: dict[str, int] = {}
    codes: dict[str, str] = {}
    for end in _END_OF_PROCEDURE.finditer(assembly):
        label, text = end[1], assembly[start : end.start()]
        codes[label] = code = text.rpartition(f"\n{label}:")[2]
        probes = (analysis.probes[int(number)] for number in _SITE.findall(code))
        place = min(((probe.passed or [probe.place])[0] for probe in probes), default=NONE)
        pieces.append(text)
        start = end.start()
        if place != NONE or label.startswith(".L"):
            pieces.append(f".Lfun_end{len(procedures)}:\n")
            procedures[label] = place
    for label in procedures:
        if procedures[label] == NONE:
            procedures[label] = _first_allocated(codes[label], procedures, analysis)
    # GHC writes a closure's code before the code that allocates it.
    for label in reversed(procedures):
        _place_closures(codes[label], procedures[label], procedures, analysis)
    return "".join([*pieces, assembly[start:]]), procedures


def _first_allocated(code: str, procedures: dict[str, int], analysis: SiteAnalysis) -> int:
    """Return a place for the rest of a do block, which only allocates its statements' thunks."""
    places = (procedures.get(label, NONE) for label in _LOCAL_PROCEDURE.findall(code))
    first = min((place for place in places if place != NONE), default=NONE)
    if first != NONE and analysis.places[first].binding == first:  # It is a `let`'s.
        return analysis.places[first].parent
    return first


def _place_closures(
    code: str, own: int, procedures: dict[str, int], analysis: SiteAnalysis
) -> None:
    """Give a place to each closure without a probe, such as `(+ n)`, that some code makes.

    It is part of the expression of the next probe, unless it may be part of a `let` before that.
    """
    fallback = NONE if own == NONE else analysis.places[own].binding
    place = fallback
    for site, name in reversed(_SITE_OR_CLOSURE.findall(code)):
        if site:
            probe = analysis.probes[int(site)]
            place = fallback if analysis.follows_constants(probe) else probe.place
        elif procedures.get(f"{name}_info") == NONE:
            procedures[f"{name}_info"] = place

"""What the doctor says of how a binary was built, and which flag would tell more."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import GhcFacts, facts_of
from gdb_ext.haskell.rts.layout import series_of
from gdb_ext.haskell.versions import NEWEST_SERIES, Support
from gdb_ext.index.schema import SourceFile
from gdb_ext.model.image import Image
from gdb_ext.model.language import Finding
from gdb_ext.text import printable

VARIABLES_ADVICE = "build with `fun-ghc` in place of `ghc`"
_WAYS = {"thr": "threaded", "debug": "debug", "p": "profiling", "l": "event log", "dyn": "shared"}


def is_plain_library(image: Image) -> bool:
    """Return whether a file is a shared library with neither the runtime nor the user's code."""
    assert image.index is not None
    has_runtime = facts_of(image.index)["way"]
    return _is_library(image) and not has_runtime and not image.index.facts["has_source"]


def _is_library(image: Image) -> bool:
    return image.name.startswith("libHS")


def findings(image: Image) -> Iterator[Finding]:
    assert image.index is not None
    facts, warnings = facts_of(image.index), image.index.facts["warnings"]
    is_library = _is_library(image)
    has_dwarf = backend_for(image.arch).has_dwarf
    yield _compiler(facts)
    if facts["way"]:
        ways = [_WAYS[part] for part in facts["way"].split("_") if part in _WAYS]
        yield Finding("runtime", f"{', '.join(ways) or 'plain'} ({facts['way']})")
    else:
        yield Finding("runtime", "in a shared library")
    if facts["packages"]:
        yield Finding("packages", " ".join(facts["packages"]))
    if facts["has_info_table_map"] and not facts["units"]:
        text = "none, but the info table map gives frames their names and spans"
        build = "`ghc -g`" if has_dwarf else "`fun-ghc -O0`"
        yield Finding("debug data", text, f"build with {build} to step, and do not strip")
    elif not facts["has_symbols"] and not is_library:
        text = "stripped, so threads and values can be read, but frames have no names"
        if not facts["stg_run"]:
            text = "stripped, so only exported code and that of its libraries has names"
        advice = "keep a separate debug file"
        if series_of(facts).has_info_table_maps:
            advice = f"build with `-finfo-table-map`, or {advice}"
        yield Finding("symbols", text, advice, True)
    elif not facts["units"]:
        text = "no Haskell debug data, so frames have names but no lines"
        advice = "build with `ghc -g`" + (", without `-fllvm`" if facts["by_llvm"] else "")
        if not has_dwarf:
            text += f"; `ghc -g` adds none on {image.arch.name}"
            advice = "build with `fun-ghc -O0` to step, or with `-finfo-table-map` for positions"
        # If debug data exists but could not be read, the warning about that is shown instead.
        yield Finding("debug data", text, advice, not is_library and not warnings)
    else:
        yield from _debug_data(facts, image.index.facts["missing_files"])
    if facts["has_info_table_map"]:
        yield Finding("types", "an info table map is present")
    elif series_of(facts).has_info_table_maps:
        yield Finding("types", "no info table map", "build with `-finfo-table-map` to see types")
    for warning in warnings:
        yield Finding("warning", warning, on_load=True)


def _compiler(facts: GhcFacts) -> Finding:
    name = f"GHC {facts['version'] or 'of an unknown version'}"
    series = series_of(facts)
    if facts["layout_mismatch"]:
        text = f"{name} has a layout that is not known ({facts['layout_mismatch']})"
        return Finding("compiler", text + ", so its stacks are not read", on_load=True)
    if not facts["version"] and series.number != NEWEST_SERIES:
        return Finding("compiler", f"{name}, with the features of {series.name}")
    if series.support is Support.TESTED:
        return Finding("compiler", name)
    if series.support is Support.RELEASED:
        return Finding("compiler", f"{name}, for which only threads, heaps and profiles are tested")
    if series.support is not Support.UNKNOWN:
        how = "simulated" if series.support is Support.SIMULATED else "taken from its source"
        return Finding("compiler", f"{name}, for which support is {how}, and was never run")
    text = f"{name} is untested; trying the nearest layout that is known, checked as it is read"
    return Finding("compiler", text, on_load=bool(facts["stg_run"]))


def _modules(count: int, kind: str = "") -> str:
    return f"{count} {kind}Haskell module{'' if count == 1 else 's'}"


def _debug_build(count: int, has_runtime: bool) -> Finding:
    text = f"a debug build, with probes in {_modules(count)}"
    if has_runtime:
        return Finding("build", f"{text}; it is for debugging, not for timing or shipping")
    text += ", but linked without their runtime, so breakpoints in them never stop"
    return Finding("build", text, "link with `fun-ghc`, and without `-dynamic`", on_load=True)


def _debug_data(facts: GhcFacts, missing: list[tuple[str, str]]) -> Iterator[Finding]:
    count, probed = facts["units"], len(facts["probed"])
    if probed:
        yield _debug_build(probed, facts["has_probe_runtime"])
    if count > probed:
        modules = _modules(count - probed, "other " if probed else "")
        if facts["has_blocks"]:
            yield Finding("debug data", f"{modules}, with lines, unwind rows and blocks")
        else:
            advice = "build with `-g` rather than `-g1` for exact stepping"
            yield Finding("debug data", f"{modules}, with lines and unwind rows", advice)
    if facts["has_notes"] or count == probed:
        yield Finding("source spans", "exact")
    else:
        flag = series_of(facts).source_notes_flag
        yield Finding("source spans", "starts only", f"build with `{flag}` for whole expressions")
    if not facts["records"]:
        yield Finding("variables", "only parameters have names, on entry", VARIABLES_ADVICE)
    elif (lacking := count - len(facts["records"])) > 0:
        text = f"named and typed, but for {lacking} of the modules"
        yield Finding("variables", text, VARIABLES_ADVICE)
    else:
        yield Finding("variables", "named and typed")
    if missing:
        first = printable(SourceFile(*missing[0]).path)
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        text = f"{first}{more}: missing or changed since the build"
        if count > probed:
            unnamed = "inlined" if len(facts["records"]) >= count else "local and inlined"
            text += f", so {unnamed} functions have no names of their own"
        advice = "use `directory` or `set substitute-path`, then `file`"
        yield Finding("sources", text, advice, facts["lacks_own_source"])

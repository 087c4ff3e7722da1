"""What the doctor says of how an MLton binary was built."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.model.language import Finding
from gdb_ext.sml.index_schema import MltonFacts
from gdb_ext.sml.rts import layout

BEST_FLAGS = "`-profile time -profile-branch true`"


def findings(facts: MltonFacts) -> Iterator[Finding]:
    if not facts["has_symbols"]:
        yield Finding("compiler", "MLton")
        text = "stripped, so SML frames cannot be found"
        yield Finding("symbols", text, "keep an unstripped copy, or a separate debug file", True)
    elif mismatch := facts["layout_mismatch"]:
        text = f"an unknown version of MLton ({mismatch}), so its stacks are not read"
        yield Finding("compiler", text, f"build with MLton {layout.VERSION}", True)
    else:
        generator = "amd64" if facts["is_native"] else "C"
        text = f"MLton, with the runtime layout of {layout.VERSION} and the {generator} generator"
        yield Finding("compiler", text)
        if facts["profile"] == "no":
            yield from _no_names(facts)
        else:
            yield from _names(facts)


def _no_names(facts: MltonFacts) -> Iterator[Finding]:
    if facts["is_native"]:
        text = "no source names, so SML frames go by their symbols, without lines or inlined calls"
    else:
        text = "no source names, and SML frames are found only under some calls to the runtime"
    yield Finding("debug data", text, f"build with {BEST_FLAGS}", True)


def _names(facts: MltonFacts) -> Iterator[Finding]:
    profile, count = facts["profile"], facts["file_count"]
    flag = "`-profile call` or exception history" if profile == "call" else f"`-profile {profile}`"
    files = "file" if count == 1 else "files"
    yield Finding("debug data", f"names from {count} source {files}, by {flag}")
    if facts["has_branches"]:
        yield Finding("lines", "where each function and branch starts")
    else:
        yield Finding("lines", "where each function starts", "add `-profile-branch true`")
    advice = "build with `-profile time`"
    if profile == "time":
        yield Finding("frames", "exact at every instruction")
    elif facts["is_native"]:
        text = "exact at calls; between calls, the innermost frame lacks its inlined functions"
        yield Finding("frames", text, advice)
    else:
        text = "SML frames are found only under a call to C, and not while SML code runs"
        yield Finding("frames", text, advice, True)
    if facts["has_marks"] and not facts["is_native"] and profile != "time":
        yield Finding("breakpoints", "on every function and line above, with `step` only", advice)
    elif facts["has_marks"]:
        yield Finding("breakpoints", "on every function and line above, with stepping")
    elif facts["is_native"]:
        yield Finding("breakpoints", "only on functions that were not inlined; no stepping", advice)
    else:
        yield Finding("breakpoints", "none in SML code", advice)
    if missed := facts["missed_marks"]:
        text = f"{missed} places in the C compiler's code were not understood"
        yield Finding(
            "warning", f"{text}, so a breakpoint can be missed", "use `-codegen amd64`", True
        )
    if missing := facts["without_source"]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        text = f"not found near the binary: {missing[0]}{more}"
        yield Finding("sources", text, "tell gdb where the compiler ran, with `directory`")

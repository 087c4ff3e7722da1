"""`hs info`: the doctor's report on the loaded program, and where the selected frame is."""

from __future__ import annotations

import gdb

from gdb_ext import __version__
from gdb_ext.debugger import session
from gdb_ext.debugger.host import console
from gdb_ext.errors import InspectError
from gdb_ext.index.reader import Origin
from gdb_ext.model.frames import Kind, Site
from gdb_ext.model.language import Finding
from gdb_ext.render.backtrace import describe_site, frame_text
from gdb_ext.render.findings import report_lines
from gdb_ext.render.style import PLAIN


def run(argument: str) -> None:
    if argument:
        raise InspectError("This command takes no arguments.")
    images = [image for image, _, _ in session.loaded().program.indexed()]
    if not images:
        raise InspectError("No program in a supported language is loaded.")
    findings = [Finding("gdb", f"{gdb.VERSION}, with fun-gdb {__version__}")]
    plain_libraries = []
    for image in images:
        assert image.index is not None and image.language is not None
        is_library = image.name.startswith("libHS") and not image.index.facts["way"]
        if is_library and Origin.SOURCE not in image.index.origins:
            plain_libraries.append(image)
        else:
            findings += [Finding("file", image.elf.path), *image.language.findings(image)]
    if plain_libraries:
        findings.append(
            Finding("libraries", f"{len(plain_libraries)} with symbols but no debug data")
        )
    console.write(report_lines(findings))
    if gdb.selected_thread() is not None:
        console.write(_selected_frame())


def _selected_frame() -> list[str]:
    frame, program = gdb.selected_frame(), session.loaded().program
    site = Site(frame.pc(), Kind.RETURN if frame.level() else Kind.RUNNING)
    place, description = program.place(site.address), describe_site(program, site)
    if place is None or description is None:
        return []
    findings = [Finding("frame", frame_text(description, PLAIN))]
    if description.symbol:
        findings.append(Finding("symbol", description.symbol))
    lines = list(report_lines(findings))
    if description.location:
        lines += console.source_excerpt(place, site.address, description.location)
    return lines

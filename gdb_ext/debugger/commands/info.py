"""`hs info`: the doctor's report on the loaded program, and where the selected frame is."""

from __future__ import annotations

import gdb

from gdb_ext import __version__
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.source_lines import source_excerpt
from gdb_ext.debugger.host.version import VERSION
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.languages import language_named
from gdb_ext.model.describe import describe_site
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.language import Finding
from gdb_ext.render.backtrace import frame_text
from gdb_ext.render.style import PLAIN, finding_lines


def run(extension: Extension, language: str, argument: str) -> None:
    session = extension.session
    if argument:
        raise InspectError("This command takes no arguments.")
    images = [image for image, _, _ in session.program.indexed()]
    if not images:
        raise InspectError("No program in a supported language is loaded.")
    findings = [Finding("gdb", f"{VERSION}, with fun-gdb {__version__}")]
    plain_libraries = []
    for image in images:
        assert image.language is not None
        its_language = language_named(image.language.name)
        if its_language.is_plain_library(image):
            plain_libraries.append(image)
        else:
            findings += [Finding("file", image.elf.path), *its_language.findings(image)]
    if plain_libraries:
        findings.append(
            Finding("libraries", f"{len(plain_libraries)} with symbols but no debug data")
        )
    session.console.write(finding_lines(findings))
    if gdb.selected_thread() is not None:
        session.console.write(_selected_frame(session))


def _selected_frame(session: Session) -> list[str]:
    frame, program = gdb.selected_frame(), session.program
    site = Site(frame.pc(), FrameKind.RETURN if frame.level() else FrameKind.RUNNING)
    place, description = program.place(site.address), describe_site(program, site)
    if place is None or description is None:
        return []
    findings = [Finding("frame", frame_text(description, PLAIN))]
    if description.symbol:
        findings.append(Finding("symbol", description.symbol))
    lines = list(finding_lines(findings))
    if description.location:
        lines += source_excerpt(session.console, place, site.address, description.location)
    return lines

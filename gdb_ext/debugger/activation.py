"""What happens when gdb loads a file in a supported language."""

from __future__ import annotations

import os
import re
from functools import cache

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.binary.index import Origin
from gdb_ext.binary.sources import SourceSearch
from gdb_ext.debugger import (
    breakpoints,
    dependencies,
    display,
    handover,
    hooks,
    notices,
    parked,
    printers,
    rehits,
    separate,
    session,
    unwinder,
)
from gdb_ext.debugger.asking import output_of
from gdb_ext.debugger.guard import say
from gdb_ext.debugger.objfiles import debug_file_of, path_of
from gdb_ext.indexing import fill_cache
from gdb_ext.model.image import Image
from gdb_ext.model.language import Finding, Language
from gdb_ext.model.progress import Progress

_SUBSTITUTION = re.compile(r"`(.*)' -> `(.*)'\.$", re.MULTILINE)
_said: set[tuple[str, str]] = set()


def adopt(objfile: gdb.Objfile, elf: Elf, language: Language) -> None:
    elf.require_x86_64()
    _start_once()
    directories = str(gdb.parameter("debug-file-directory") or "").split(os.pathsep)
    found = debug_file_of(objfile)  # gdb has more ways than we do, such as debuginfod.
    image = Image(elf, directories, path_of(found or objfile))
    image.search = _source_search()
    index = image.load_index(language, Progress(f"indexing {image.name}", say), fill_cache)
    session.add_image(objfile, image)
    findings = list(language.findings(image))
    is_outranked = (
        found and not separate.schedule(objfile, elf, found) and Origin.SOURCE in index.origins
    )
    if is_outranked:
        findings.append(Finding("debug data", separate.OUTRANKED, "`hs bt` is not affected", True))
    if not (is_outranked and separate.is_unloading_unsafe()):
        breakpoints.pause()
        handover.hand_over(objfile, image)
    breakpoints.names_restored()
    for finding in findings:
        text = f"{finding.text}; {finding.advice}" if finding.advice else finding.text
        is_wanted = finding.on_load and (image.cache_name, text) not in _said
        if is_wanted:
            _said.add((image.cache_name, text))
            say(f"{image.name}: {text}")


def _source_search() -> SourceSearch:
    listed = output_of("show directories").strip().partition(": ")[2].split(os.pathsep)
    directories = [each for each in listed if each not in ("$cdir", "$cwd")]
    return SourceSearch(directories, _SUBSTITUTION.findall(output_of("show substitute-path")))


@cache
def _start_once() -> None:
    dependencies.make_importable()
    display.widen_ascii()
    session.watch()
    unwinder.register()
    breakpoints.watch()
    rehits.watch()
    hooks.install()
    printers.register()
    parked.watch()
    notices.watch()
    _avoid_displaced_stepping()


def _avoid_displaced_stepping() -> None:
    """gdb 13 leaves a register overwritten if a signal arrives while it steps a copy of a
    rip-relative instruction past a breakpoint. These runtimes have timers that make it likely."""
    if gdb.VERSION.startswith("13.") and gdb.parameter("displaced-stepping") is None:
        gdb.execute("set displaced-stepping off")

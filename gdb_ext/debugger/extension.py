"""What happens when gdb loads a file in a supported language."""

from __future__ import annotations

import os
import re
from functools import cache

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.debugger import session
from gdb_ext.debugger.host import console, false_hits, hooks, python_path
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.objfiles import debug_file_of, path_of
from gdb_ext.debugger.host.queries import output_of
from gdb_ext.debugger.symbols import breakpoints, handover, separate_debug_file
from gdb_ext.debugger.views import parked_thread, pretty_printers, scheduler_notice, unwinder
from gdb_ext.index.reader import Origin
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.indexing import fill_cache
from gdb_ext.model.image import Image
from gdb_ext.model.language import Finding, Language
from gdb_ext.render.progress import Progress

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
        found
        and not separate_debug_file.schedule(objfile, elf, found)
        and Origin.SOURCE in index.origins
    )
    if is_outranked:
        findings.append(
            Finding("debug data", separate_debug_file.OUTRANKED, "`hs bt` is not affected", True)
        )
    if not (is_outranked and separate_debug_file.is_unloading_unsafe()):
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
    python_path.make_importable()
    console.widen_ascii()
    session.watch()
    unwinder.register()
    breakpoints.watch()
    false_hits.watch()
    hooks.install()
    pretty_printers.register()
    parked_thread.watch()
    scheduler_notice.watch()
    _avoid_displaced_stepping()


def _avoid_displaced_stepping() -> None:
    """gdb 13 leaves a register overwritten if a signal arrives while it steps a copy of a
    rip-relative instruction past a breakpoint. These runtimes have timers that make it likely."""
    if gdb.VERSION.startswith("13.") and gdb.parameter("displaced-stepping") is None:
        gdb.execute("set displaced-stepping off")

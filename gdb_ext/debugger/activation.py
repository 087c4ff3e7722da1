"""What happens when gdb loads a file in a supported language."""

from __future__ import annotations

import os
from functools import cache

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.debugger import (
    breakpoints,
    dependencies,
    handover,
    hooks,
    notices,
    parked,
    printers,
    session,
    unwinder,
)
from gdb_ext.debugger.guard import say
from gdb_ext.model.image import Image
from gdb_ext.model.language import Language
from gdb_ext.model.progress import Progress

_said: set[tuple[str, str]] = set()


def adopt(objfile: gdb.Objfile, elf: Elf, language: Language) -> None:
    elf.require_x86_64()
    _start_once()
    image = Image(elf, str(gdb.parameter("debug-file-directory") or "").split(os.pathsep))
    image.load_index(language, Progress(f"indexing {image.name}", say))
    session.add_image(objfile, image)
    handover.hand_over(objfile, image)
    breakpoints.names_restored()
    for finding in language.findings(image):
        text = f"{finding.text}; {finding.advice}" if finding.advice else finding.text
        is_wanted = finding.on_load and (image.cache_name, text) not in _said
        if is_wanted:
            _said.add((image.cache_name, text))
            say(f"{image.name}: {text}")


@cache
def _start_once() -> None:
    dependencies.make_importable()
    session.watch()
    unwinder.register()
    breakpoints.watch()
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

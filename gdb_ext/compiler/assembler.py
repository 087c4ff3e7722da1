"""Stands in for GHC's assembler. It annotates a Haskell module, and then runs the real one."""

from __future__ import annotations

import gc
import os
import re
import shlex
import sys
import tempfile
import threading
from pathlib import Path

from gdb_ext.compiler.workspace import DUMPS, VARIABLE, Workspace
from gdb_ext.errors import InspectError, summarise, traceback_of
from gdb_ext.text import decode

# A long do block is a deep tree of Core.
_MAX_RECURSION, _STACK_BYTES = 200_000, 1 << 29


def main() -> None:
    workspace, arguments = Workspace(os.environ[VARIABLE]), sys.argv[1:]
    if len(arguments) == 1 and arguments[0].startswith("@"):
        arguments = shlex.split(decode(Path(arguments[0][1:]).read_bytes()))
    sources = [number for number, each in enumerate(arguments) if each.endswith(".s")]
    if len(sources) == 1:
        gc.disable()
        sys.setrecursionlimit(_MAX_RECURSION)
        threading.stack_size(_STACK_BYTES)
        worker = threading.Thread(target=_replace_source, args=(workspace, arguments, sources[0]))
        worker.start()
        worker.join()
    assembler = workspace.settings().assembler
    os.execvp(assembler[0], [*assembler, *arguments])


def _replace_source(workspace: Workspace, arguments: list[str], position: int) -> None:
    from gdb_ext.compiler.readers.assembly import source_file

    source = arguments[position]
    try:
        text = Path(source).read_text("latin-1")
        if (path := source_file(text)) is not None:
            source = os.fsdecode(path)
            annotated = _annotated(workspace, text, source)
            descriptor, copy = tempfile.mkstemp(".s", dir=workspace.folder)
            with open(descriptor, "w", encoding="latin-1") as file:
                file.write(annotated)
            arguments[position] = copy
    except (InspectError, OSError) as error:
        workspace.warn_once(f"{source} is compiled without its variables: {error}")
    except Exception as error:  # This is a bug of ours, but the build must go on.
        details = traceback_of(error) if os.environ.get("FUN_GDB_TRACEBACK") else summarise(error)
        workspace.warn_once(
            f"{source} is compiled without its variables: internal error ({details})"
        )


def _annotated(workspace: Workspace, text: str, source: str) -> str:
    from gdb_ext.compiler.annotating import Dumps, annotate
    from gdb_ext.compiler.readers.hie import read_hie
    from gdb_ext.compiler.readers.interface import module_name

    stem, settings = os.path.splitext(source)[0], workspace.settings()
    dumps = Dumps(*(_read_dump(workspace.dumps / stem, kind) for kind in DUMPS))
    if settings.hie_folder:
        stem = os.path.join(settings.hie_folder, *module_name(dumps.hi).split("."))
    path = f"{stem}.{settings.hie_suffix}"
    workspace.note_hie_file(path)
    hie = read_hie(Path(path).read_bytes())
    if os.path.normpath(hie.source_path) != os.path.normpath(source):
        raise InspectError(f"another build has overwritten {path}")
    return annotate(text, hie, dumps)


def _read_dump(stem: Path, kind: str) -> str:
    """The name of a dump may have the way in it. Under -dynamic-too, there may be two."""
    pattern = re.compile(rf"{re.escape(stem.name)}(\.[a-z_]+)?\.dump-{kind}")
    paths = sorted(each for each in stem.parent.glob("*.dump-*") if pattern.fullmatch(each.name))
    if not paths:
        raise InspectError(f"GHC wrote no {stem.name}.dump-{kind}")
    return "\n".join(decode(each.read_bytes()) for each in paths)

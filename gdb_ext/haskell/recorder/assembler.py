"""Runs as GHC's assembler (`-pgma`): annotates a Haskell module, then runs the real assembler."""

from __future__ import annotations

import gc
import os
import shlex
import shutil
import sys
import tempfile
import threading
from pathlib import Path

from gdb_ext.errors import InspectError, summarise, traceback_of
from gdb_ext.haskell.recorder.command_line import CommandLine
from gdb_ext.haskell.recorder.workspace import DUMPS, Workspace
from gdb_ext.inherited import inherited
from gdb_ext.text import decode

# A long do block is a deep tree of Core.
_MAX_RECURSION, _STACK_BYTES = 200_000, 1 << 29


def main() -> None:
    workspace, arguments = Workspace(sys.argv[1]), sys.argv[2:]
    if len(arguments) == 1 and arguments[0].startswith("@"):
        arguments = shlex.split(decode(Path(arguments[0][1:]).read_bytes()))
    sources = [number for number, argument in enumerate(arguments) if argument.endswith(".s")]
    if len(sources) == 1:
        gc.disable()
        sys.setrecursionlimit(_MAX_RECURSION)
        threading.stack_size(_STACK_BYTES)
        worker = threading.Thread(target=_replace_source, args=(workspace, arguments, sources[0]))
        worker.start()
        worker.join()
    inherited().become([*workspace.settings().assembler, *arguments])


def _replace_source(workspace: Workspace, arguments: list[str], position: int) -> None:
    from gdb_ext.haskell.recorder.file_names import with_real_paths
    from gdb_ext.haskell.recorder.readers.assembly import source_file

    source = arguments[position]
    try:
        original = Path(source).read_bytes().decode("latin-1")
        if source_file(original) is not None:
            text = with_real_paths(original)
            source = os.fsdecode(source_file(text) or b"")
            if text != original:  # Keep the repaired paths even if annotating fails.
                arguments[position] = _saved(workspace, text)
            arguments[position] = _saved(workspace, _annotated(workspace, text, source))
    except (InspectError, OSError) as error:
        workspace.warn_once(f"{source} is compiled without its variables: {error}")
    except Exception as error:  # This is a bug of ours, but the build must go on.
        details = traceback_of(error) if os.environ.get("FUN_GDB_TRACEBACK") else summarise(error)
        workspace.warn_once(
            f"{source} is compiled without its variables: internal error ({details})"
        )


def _saved(workspace: Workspace, assembly: str) -> str:
    descriptor, path = tempfile.mkstemp(".s", dir=workspace.folder)
    with open(descriptor, "wb") as file:
        file.write(assembly.encode("latin-1"))
    return path


def _annotated(workspace: Workspace, text: str, source: str) -> str:
    from gdb_ext.haskell.recorder.annotating import Dumps, annotate
    from gdb_ext.haskell.recorder.readers.assembly import module_name
    from gdb_ext.haskell.recorder.readers.hie import read_hie

    module, settings = module_name(text), workspace.settings()
    if module is None:  # The module has no code.
        return text
    line = CommandLine(settings.words)
    path = _hie_path(settings.hie_folder, module, source, line)
    workspace.hie_files.add(path)
    if workspace.hie_request(source).exists():
        wanted = Path(_hie_path(line.hie_folder, module, source, line))
        wanted.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, wanted)
    folder = workspace.dumps_of(source)
    if not folder.exists() and not settings.is_second_run:
        workspace.postponed.add(path)
        return text
    if workspace.shared_dumps.exists():  # Under -dynamic-too, this may happen twice for a module.
        folder.mkdir(exist_ok=True)
        workspace.shared_dumps.rename(tempfile.mkdtemp(dir=folder))
    dumps = Dumps(*(_read_dump(folder, kind) for kind in DUMPS))
    hie = read_hie(Path(path).read_bytes())
    if os.path.normpath(hie.source_path) != os.path.normpath(decode(os.fsencode(source))):
        raise InspectError(f"another build has overwritten {path}")
    return annotate(text, hie, dumps)


def _hie_path(folder: str, module: str, source: str, line: CommandLine) -> str:
    stem = os.path.join(folder, *module.split(".")) if folder else os.path.splitext(source)[0]
    return f"{stem}.{line.value('-hiesuf') or 'hie'}"


def _read_dump(folder: Path, kind: str) -> str:
    """Return the dumps of one kind, joined. Under -dynamic-too, there is one for each way."""
    paths = sorted(folder.rglob(f"*.dump-{kind}"))
    if not paths:
        raise InspectError(f"GHC wrote no dump-{kind}")
    return "\n".join(decode(path.read_bytes()) for path in paths)

"""The assembler step: adds a module's record to its assembly, then runs the real assembler.

The plugin puts `--module=KEY` and the real assembler before GHC's own arguments.
"""

from __future__ import annotations

import gc
import json
import os
import sys

from gdb_ext.errors import InspectError, summarise, traceback_of
from gdb_ext.haskell.recorder.command_line import words_of
from gdb_ext.haskell.recorder.facts import ModuleFacts
from gdb_ext.haskell.recorder.workspace import DUMPS, Workspace, read_file, write_file
from gdb_ext.inherited import inherited
from gdb_ext.text import decode

_KEY = "--module="
_SIGNATURE, _SIGNATURE_WITHIN = b'\n.ident "GHC ', 4096  # Near the end of the code that GHC writes.
# A long do block is a deep tree of Core.
_MAX_RECURSION, _STACK_BYTES = 200_000, 1 << 29


def assemble(folder: str, given: list[str]) -> int:
    """Return the step's exit status, given the workspace and GHC's arguments."""
    gc.disable()
    workspace, arguments = Workspace(folder), words_of(given)
    if not arguments or not arguments[0].startswith(_KEY):  # GHC asks which assembler this is.
        return _run([*workspace.settings().assembler, *arguments])
    stem, command = workspace.path(arguments[0].removeprefix(_KEY)), arguments[1:]
    sources = [number for number, argument in enumerate(command) if argument.endswith(".s")]
    assembly = read_file(command[sources[-1]]) if sources else b""
    # The module's C stubs come here too.
    if _SIGNATURE not in assembly[-_SIGNATURE_WITHIN:] or not os.path.exists(f"{stem}.json"):
        return _run(command)
    facts = ModuleFacts(read_file(f"{stem}.json"))
    step = _Step(workspace, stem, facts, assembly.decode("latin-1"))
    if facts.fault:
        step.warn(f"internal error ({facts.fault.splitlines()[0]})")
    step.record()
    command[sources[-1]] = f"{stem}.s"
    write_file(f"{stem}.s", step.text.encode("latin-1"))
    status = 1 if facts.probes is not None and not step.is_recorded else _run(command)
    os.unlink(f"{stem}.s")
    if not status:
        write_file(f"{stem}.assembled", b"")
    if facts.probes is not None:
        _set_pending(f"{stem}.pending", facts.file, is_pending=bool(status))
    return status


def _run(command: list[str]) -> int:
    if not (child := os.fork()):
        try:
            inherited().become(command)
        except OSError as error:
            print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        finally:
            os._exit(1)
    return 1 if os.waitpid(child, 0)[1] else 0


def _set_pending(path: str, source: str, is_pending: bool) -> None:
    """Under -dynamic-too, a module is assembled twice, and the second time may fail."""
    if is_pending:
        write_file(path, json.dumps(source).encode())
    elif os.path.exists(path):
        os.unlink(path)


class _Step:
    """Adds the record to one module's assembly, which is `text`."""

    def __init__(self, workspace: Workspace, stem: str, facts: ModuleFacts, text: str) -> None:
        self.text = text
        self.is_recorded = False
        self._workspace = workspace
        self._stem = stem
        self._facts = facts

    def warn(self, reason: str) -> None:
        message = f"{self._facts.file} is compiled without some of its variables: {reason}"
        self._workspace.warn_once("variables", message)

    def record(self) -> None:
        if not self._facts.is_traced:
            self._try_to_record()
            return
        import threading

        sys.setrecursionlimit(_MAX_RECURSION)
        threading.stack_size(_STACK_BYTES)
        worker = threading.Thread(target=self._try_to_record)
        worker.start()
        worker.join()

    def _try_to_record(self) -> None:
        try:
            self._record()
            self.is_recorded = True
            return
        except (InspectError, OSError) as error:
            reason = str(error)
        except Exception as error:  # This is a bug of ours, but the build must go on.
            wants_details = os.environ.get("FUN_GDB_TRACEBACK")
            reason = (
                f"internal error ({traceback_of(error) if wants_details else summarise(error)})"
            )
        if self._facts.probes is None:
            self.warn(reason)
        else:  # Its code needs the stubs, so the driver compiles it again without probes.
            print(f"{self._facts.file}: {reason}", file=sys.stderr, flush=True)

    def _record(self) -> None:
        facts, settings = self._facts, self._workspace.settings()
        compiler = settings.compiler
        if facts.probes is not None:
            from gdb_ext.haskell.recorder.probes import with_probes

            summary = facts.summary(read_file(facts.file), compiler)
            self.text = with_probes(
                self.text, summary, facts.probes, facts.directory, facts.unit, settings.processor
            )
            return
        from gdb_ext.haskell.recorder.tracing.annotating import Dumps, annotate, describe
        from gdb_ext.haskell.recorder.tracing.file_names import with_real_paths

        self.text = with_real_paths(self.text)  # The repaired paths stay, even if the rest fails.
        summary = facts.summary(read_file(facts.file), compiler)
        if facts.is_traced:
            dumps = Dumps(*(decode(read_file(f"{self._stem}.{kind}")) for kind in DUMPS))
            self.text, unread = annotate(self.text, summary, facts.variables(), dumps)
            if unread:
                self.warn(unread[0])
        else:
            self.text = describe(self.text, summary)

"""`fun-ghc`: ghc, with the plugin and the two steps that give a program `.debug_fun`.

The plugin sets each module's flags, and sends its assembly through assembler.py. The program is
linked through linker.py. If either probes or the plugin make GHC fail, it runs again without them.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import sys
from collections.abc import Iterator

from gdb_ext.arch.processors import NATIVE, SUPPORTED, processor_named
from gdb_ext.child_process import python_command
from gdb_ext.errors import InspectError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.recorder.assembler_server import serving
from gdb_ext.haskell.recorder.command_line import (
    DEBUG_MARK,
    CommandLine,
    end_of_runtime_options,
    for_debugging,
    words_of,
)
from gdb_ext.haskell.recorder.compiler import Compiler, find_ghc
from gdb_ext.haskell.recorder.package_environment import flags_keeping
from gdb_ext.haskell.recorder.plugin_cache import CachedPlugin
from gdb_ext.haskell.recorder.workspace import Settings, Workspace, read_file, warn, write_file
from gdb_ext.haskell.versions import RECORDABLE_SERIES, TRACEABLE_SERIES
from gdb_ext.inherited import SIGNALS_VARIABLE, inherited
from gdb_ext.text import listed

_DEBUG = "-g3"
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# GHC's exit status after an error or a panic, and after a crash.
_FAILURES = (1, *(128 + number for number in (signal.SIGSEGV, signal.SIGILL, signal.SIGABRT)))
# The script for a step. Like bin/fun-gdb, it notes which signals were blocked and ignored.
_STEP = """#!/bin/sh
export {signals}=
[ -r /proc/self/status ] && while read -r field value; do
  case $field in SigBlk: | SigIgn:) {signals}="${signals} $value" ;; esac
done </proc/self/status
exec {command} "$@"
"""


def main() -> int:
    ghc, arguments = find_ghc(), sys.argv[1:]
    if ghc is None:
        warn(f"cannot find {os.environ.get('GHC') or 'ghc'}; install it, or set GHC")
        return 127
    line = CommandLine(words_of(arguments))
    if not line.compiles:
        inherited().become([ghc, *arguments])
    if line.is_for_store(os.getcwd()):
        warn(f"compiling plainly, since cabal's store shares this package; {DEBUG_MARK} overrides")
        inherited().become([ghc, *arguments])
    if DEBUG_MARK in line.words:
        arguments = for_debugging(line.words)
        line = CommandLine(arguments)
    command = [ghc, *arguments, *end_of_runtime_options(arguments), _DEBUG]
    with contextlib.ExitStack() as cleanup:
        try:
            plugin = _built_plugin(Compiler(ghc), line)
            build = _Build(command, line, plugin, cleanup.enter_context(_workspace()))
        except InspectError as error:
            obstacle = str(error)
        except OSError as error:
            obstacle = f"{error.filename}: {error.strerror}"
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        else:
            return build.run()
    warn(f"compiling without variables: {obstacle}")
    return _run(command)


def _built_plugin(compiler: Compiler, line: CommandLine) -> CachedPlugin:
    """Return the plugin. Raises InspectError if this build cannot have it."""
    if compiler.series not in RECORDABLE_SERIES or not processor_named(compiler.target):
        known = f"{RECORDABLE_SERIES[0].name} to {RECORDABLE_SERIES[-1].name}"
        processors = " or ".join(arch.name for arch in SUPPORTED.values())
        raise InspectError(f"GHC {compiler.version} is not one of {known} on {processors}")
    if line.obstacle:
        raise InspectError(line.obstacle)
    plugin = CachedPlugin(compiler)
    if not plugin.is_library and (flag := line.obstacle_to_packaged_plugin):
        raise InspectError(f"GHC {compiler.version} cannot load a plugin with {flag}")
    if not plugin.is_built:
        from gdb_ext.haskell.recorder.plugin_build import build

        build(plugin)
    return plugin


@contextlib.contextmanager
def _workspace() -> Iterator[Workspace]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="fun-ghc-") as folder:
        yield Workspace(os.path.abspath(folder))


class _Build:
    """One command of the user's, which may take several runs of GHC."""

    def __init__(
        self, command: list[str], line: CommandLine, plugin: CachedPlugin, workspace: Workspace
    ) -> None:
        self._plain = command
        self._line = line
        self._compiler = compiler = plugin.compiler
        self._workspace = workspace
        self._arch = arch = processor_named(compiler.target) or NATIVE
        self._can_trace = arch is NATIVE and backend_for(arch).has_dwarf
        is_traced = self._can_trace and compiler.series in TRACEABLE_SERIES
        self._treatments = ["Traced"] if is_traced else []
        if not (line.is_optimised or line.obstacle_to_probes):
            self._treatments.append("Probed")
        assembler, linker = line.value("-pgma"), line.value("-pgml")
        workspace.save(
            Settings(
                [assembler] if assembler else compiler.c_compiler(),
                [linker] if linker else compiler.c_compiler("C compiler link flags"),
                plugin.link_flags(),
                compiler.path,
                arch.folder,
            )
        )
        self._write_step("assembler", "assembler_client")
        flags = [*plugin.flags(workspace.folder, self._treatments), *self._linker_flags()]
        if not plugin.is_library:
            copy = workspace.path("environment")
            flags += flags_keeping(plugin.package_database, line, compiler, copy)
        self._command = [*command, *flags]

    def _write_step(self, name: str, module: str) -> str:
        """Return a script by which GHC can run one of this package's modules."""
        python = python_command(f"{__package__}.{module}", "main")
        command = shlex.join([*python, self._workspace.folder])
        script = self._workspace.path(name)
        write_file(script, os.fsencode(_STEP.format(signals=SIGNALS_VARIABLE, command=command)))
        os.chmod(script, 0o700)
        if not os.access(script, os.X_OK):
            raise PermissionError(
                0, "programs cannot run there; set TMPDIR", self._workspace.folder
            )
        return script

    def _linker_flags(self) -> list[str]:
        flags, no_pie = ["-pgml", self._write_step("linker", "linker")], "-pgml-supports-no-pie"
        has_no_pie = self._compiler.facts.get("C compiler supports -no-pie") == "YES"
        has_no_pie = no_pie in self._line.words or (has_no_pie and not self._line.value("-pgml"))
        return [*flags, no_pie] if has_no_pie and self._compiler.series.resets_no_pie else flags

    def run(self) -> int:
        with serving(self._workspace.folder, "Probed" in self._treatments):
            status = _run(self._command)
            if status in _FAILURES and self._workspace.has_loaded_plugin:
                status = self._retry_without_probes(status)
            elif status in _FAILURES:
                status = self._retry_without_plugin(status)
        for message in (*self._workspace.warnings(), *self._limits()):
            warn(message)
        return status

    def _limits(self) -> Iterator[str]:
        """Yield a line about what the modules that were compiled had to go without."""
        if "Probed" in self._treatments or not self._workspace.with_suffix(".json"):
            return
        if not self._line.is_optimised:
            yield f"compiled without probes, which do not work with {self._line.obstacle_to_probes}"
        elif not self._can_trace:
            yield f"for {self._arch.name}, only an unoptimised build has lines and variables"
        elif "Traced" not in self._treatments:
            yield f"with GHC {self._compiler.version}, only an unoptimised build has variables"

    def _retry_without_probes(self, status: int) -> int:
        """Compile the modules that failed after they got probes again, and say if that helped."""
        mended: list[str] = []
        while status in _FAILURES and (pending := self._workspace.with_suffix(".pending")):
            sources = {
                path.removesuffix(".pending"): json.loads(read_file(path)) for path in pending
            }
            for stem in sources:
                os.rename(f"{stem}.pending", f"{stem}.failed")
            new_status, _, errors = self._run_silently(self._command)
            helped = [path for stem, path in sources.items() if os.path.exists(f"{stem}.assembled")]
            if new_status and not helped:  # The error is the user's, and has been shown.
                break
            mended += helped
            status = new_status
            if not self._workspace.with_suffix(".pending"):
                sys.stderr.buffer.write(errors)
                sys.stderr.flush()
        if mended:
            warn(f"compiled without probes, since GHC failed with them: {listed(mended)}")
        return status

    def _retry_without_plugin(self, status: int) -> int:
        new_status, output, errors = self._run_silently([*self._plain, "-v1"])
        if new_status and b"Compiling" not in output:  # GHC never came as far as the plugin.
            return status
        self._compiler.forget()
        sys.stderr.buffer.write(errors)
        sys.stderr.flush()
        warn("compiled without variables, since GHC could not load the plugin")
        return new_status

    def _run_silently(self, command: list[str]) -> tuple[int, bytes, bytes]:
        """Return GHC's exit status, and what it wrote to its two streams."""
        paths = self._workspace.path("stdout"), self._workspace.path("stderr")
        with open(paths[0], "wb") as output, open(paths[1], "wb") as errors:
            status = _run(command, stdout=output.fileno(), stderr=errors.fileno())
        return status, read_file(paths[0]), read_file(paths[1])


def _run(command: list[str], **streams: int) -> int:
    """Return GHC's exit status. Pass on a signal to end, and outlive GHC so as to tidy up."""
    ghc = inherited().start(command, **streams)
    handlers = {
        number: signal.signal(number, lambda received, frame: ghc.send_signal(received))
        for number in _ENDING_SIGNALS
    }
    status = ghc.wait()
    for number, handler in handlers.items():  # A second run must inherit those that were ignored.
        signal.signal(number, handler)
    return status if status >= 0 else 128 - status

"""Keeps the project's GHC running for one package, and has it compile expressions.

helper/FunGdb/Evaluator.hs is the other end. GHC reads only interface files, and never a source.
"""

from __future__ import annotations

import json
import os
import re
import select
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from gdb_ext.binary.relocatable import ObjectFile
from gdb_ext.errors import CompilerError, InspectError
from gdb_ext.haskell.evaluation.messages import cleaned
from gdb_ext.haskell.evaluation.snippet import Snippet
from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, Type, as_type
from gdb_ext.haskell.readers.module_scope import ModuleScope
from gdb_ext.haskell.recorder.compiler import Compiler, is_program
from gdb_ext.haskell.recorder.plugin_build import build_evaluator, clean_environment
from gdb_ext.haskell.recorder.plugin_cache import DATABASE, EVALUATOR, CachedPlugin
from gdb_ext.text import decode, encode, printable

_FLAGS = """-package-env - -O0 -w -fPIC -fexternal-dynamic-refs -fforce-recomp -dno-typeable-binds
    -fdiagnostics-color=never -fno-diagnostics-show-caret -fno-show-valid-hole-fits
    -fmax-relevant-binds=0 -dppr-cols=100 -v0 -i""".split()
_REPLY = re.compile(rb"(?m)^\[(?:[\[{]|null,).*\n")  # A script that runs GHC may print other lines.
_NO_PACKAGE = re.compile(r"cannot satisfy -[\w-]+ ([^\s:]+)")
_PATIENCE = 0.1
_NAME_OF_GHC = re.compile(r"(?:[\w.]+-)*ghc(?:-[\d.]+)?")


class Package(NamedTuple):
    unit: str
    abi: str
    import_folders: list[str]
    library_folders: list[str]
    shared_folders: list[str]
    libraries: list[str]
    depends: list[str]


class Interfaces(NamedTuple):
    """Where the interface files of the module's own package are."""

    files: dict[str, str]  # By module.
    roots: list[str]  # The folders that may have those of other modules.
    is_dynamic: bool  # Whether they were written with -dynamic.


class Checked(NamedTuple):
    """What GHC says of an expression. Evaluator.hs fills it in."""

    text: str  # Its type, as GHC shows it.
    type: Type
    head: str  # The outermost constructor of that type, past any synonym.
    is_lifted: bool
    used: set[str]  # The variables that it really uses.
    defined: list[str]
    mentioned: set[str]  # The top-level names that it uses, with their modules.
    names: list[str]


def find_compiler(recorded: str, version: str) -> Compiler:
    """Return the GHC that built a module. A binary may not name just any program to be run."""
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    paths = [os.path.join(folder, name) for name in (f"ghc-{version}", "ghc") for folder in folders]
    is_plausible = _NAME_OF_GHC.fullmatch(os.path.basename(recorded)) and os.path.isabs(recorded)
    if is_plausible and not os.path.normpath(recorded).lstrip("/").startswith(("proc/", "dev/")):
        paths.insert(0, recorded)
    if chosen := os.environ.get("GHC"):
        paths.insert(0, chosen)
    for path in filter(is_program, paths):
        if (compiler := Compiler(os.path.abspath(path))).version == version or not version:
            return compiler
    where = printable(recorded)
    raise InspectError(f"Expressions need GHC {version}, which is not at {where}; set GHC.")


def _package_flags(scope: ModuleScope, cached: CachedPlugin) -> list[str]:
    recorded = map(os.path.abspath, filter(os.path.exists, scope.databases))
    flags = [*_FLAGS, "-clear-package-db", *(f"-package-db={path}" for path in recorded)]
    # The last database wins, so no recorded one can replace the code that GHC loads and runs.
    flags += ["-global-package-db", f"-package-db={cached.evaluator_folder}/{DATABASE}"]
    flags += ["-plugin-package-id", EVALUATOR.unit, "-package", "base"]
    flags += (word for flag in scope.packages for word in flag.split(" ", 1))
    return [*flags, f"-this-unit-id={scope.unit}"]


class ResidentCompiler:
    def __init__(
        self,
        compiler: Compiler,
        scope: ModuleScope,
        interfaces: Interfaces,
        verify: Callable[[str, str], None],
        say: Callable[[str], None],
    ) -> None:
        """`verify` is given the package and name of each module whose interface GHC has read."""
        self._verify = verify
        self._verified: set[tuple[str, str]] = set()
        try:
            cached = CachedPlugin(compiler)
            if not os.path.isdir(cached.evaluator_folder):
                build_evaluator(cached, say)
            self._folder = tempfile.TemporaryDirectory(prefix="fun-gdb-")
            self._source = Path(self._folder.name, "Expression.hs")
            self._messages = Path(self._folder.name, "messages")
            flags = [*_package_flags(scope, cached), *self._interface_flags(interfaces)]
            self._process = self._start([compiler.path, "--frontend", EVALUATOR.module, *flags])
        except OSError as error:
            where = printable(str(error.filename or compiler.path))
            raise InspectError(f"cannot start the evaluator: {where}: {error.strerror}") from None
        self.is_running = True
        self.packages = {row[0]: Package(*row) for row in self._exchange(b"")}

    def _interface_flags(self, interfaces: Interfaces) -> list[str]:
        """Links let a file have any name, and a folder have the colon at which -i would split."""
        links = {f"named/{name.replace('.', '/')}.hi": to for name, to in interfaces.files.items()}
        roots = {f"root{number}": root for number, root in enumerate(interfaces.roots)}
        for name, target in (links | roots).items():
            link = Path(self._folder.name, name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
        way = ["-dynamic"] if interfaces.is_dynamic else []
        return [*way, *(f"-i{folder}" for folder in ("named", *roots))]

    def _start(self, command: list[str]) -> subprocess.Popen[bytes]:
        # It is killed, and so cannot remove temporary files of its own.
        settings = {b"LC_ALL": b"C.UTF-8", b"TMPDIR": os.fsencode(self._folder.name)}
        with open(self._messages, "ab") as messages:
            # In a session of its own, it does not get the Ctrl-C that is meant for the program.
            return subprocess.Popen(
                command,
                cwd=self._folder.name,
                env=clean_environment() | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                start_new_session=True,
            )

    def close(self) -> None:
        self.is_running = False
        self._process.kill()
        self._process.communicate()
        self._folder.cleanup()

    def _exchange(self, request: bytes) -> Any:
        assert self._process.stdin and self._process.stdout
        reply, pipe = b"", self._process.stdout.fileno()
        try:
            while request:  # A signal may cut a long write short.
                request = request[os.write(self._process.stdin.fileno(), request) :]
            while not (found := _REPLY.search(reply)):
                # gdb can interrupt only between two calls, if the signal went to another thread.
                if select.select([pipe], [], [], _PATIENCE)[0]:
                    if not (part := os.read(pipe, 1 << 20)):
                        raise BrokenPipeError
                    reply += part
            return json.loads(found[0])
        except BrokenPipeError:
            cause = " ".join(self._take_messages().split()) or "it was killed"
            self.close()
            if missing := _NO_PACKAGE.search(cause):
                unit = printable(missing[1])
                raise InspectError(f"The package {unit} is not where the build had it.") from None
            raise InspectError(f"GHC has stopped: {printable(cause)}") from None
        except BaseException:  # After Ctrl-C, its answer would be taken for the next one's.
            self.close()
            raise

    def _take_messages(self) -> str:
        text = decode(self._messages.read_bytes())
        os.truncate(self._messages, 0)
        return text.replace(f"{self._folder.name}/", "")

    def check(self, snippet: Snippet, scope: ModuleScope, lists_names: bool = False) -> Checked:
        """Compile a snippet as far as its assembly, or raise CompilerError."""
        self._source.write_bytes(encode(snippet.text))
        constructors = [(unit, home, tuple(name)) for unit, home, *name in snippet.constructors]
        fields = (self._source.name, scope.module, scope.names, [*snippet.extensions], constructors)
        request = " ".join(["Request", *map(_haskell, fields), str(lists_names)])
        found, loaded = self._exchange(f"{request}\n".encode())
        messages = self._take_messages()
        try:
            for module in sorted(set(map(tuple, loaded)) - self._verified):
                if module[0] != EVALUATOR.unit:
                    self._verify(*module)
                self._verified.add(module)
        except BaseException:  # GHC would go on using the interface that it has read.
            self.close()
            raise
        if found is None:
            raise CompilerError(cleaned(messages))
        return Checked(
            found["text"],
            as_type(found["type"]) if found["type"] else UNKNOWN_TYPE,
            "".join(found["head"]),
            found["is_lifted"],
            set(found["used"]),
            found["defined"],
            set(found["mentioned"]),
            found["names"],
        )

    def assembled(self) -> ObjectFile:
        """Return the code of the snippet that was checked last."""
        output = self._source.with_suffix(".o")
        command = ["as", str(self._source.with_suffix(".s")), "-o", str(output)]
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        except OSError as error:
            raise InspectError(f"cannot run the assembler, `as`: {error.strerror}") from None
        except subprocess.CalledProcessError as error:
            cause = "".join(decode(error.stderr).splitlines()[-1:])
            raise InspectError(f"the assembler has failed: {printable(cause)}") from None
        return ObjectFile(output.read_bytes(), "the expression")


def _haskell(value: Any) -> str:
    """Write strings, tuples and lists as Haskell's `read` takes them."""
    if isinstance(value, str):
        return (
            '"' + re.sub(r"[^\w .]", lambda char: f"\\{ord(char[0])}\\&", value, flags=re.A) + '"'
        )
    inner = ",".join(map(_haskell, value))
    return f"({inner})" if isinstance(value, tuple) else f"[{inner}]"

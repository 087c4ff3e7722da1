"""Sets up cabal and Stack projects that need no network, and runs `fun-debug` in them."""

import hashlib
import os
import shutil
import subprocess
import tarfile

from tests.support.building import PLUGIN_CACHE, PROGRAMS, Built, commands, missing, run, toolchain
from tests.support.debugging import PATIENCE, assert_no_traceback, environment

PROMPT = "<<prompt>>"
_STACK_SETTINGS = """\
resolver: ghc-{version}
system-ghc: true
install-ghc: false
packages: [ledger, teller]
extra-deps:
- archive: {archive}
"""


class Workplace:
    """A folder with its own store, snapshots and repository of packages."""

    def __init__(self, folder, series="9.0"):
        self.folder = folder
        self.ghc = toolchain(f"ghc-{series}")
        (folder / "cabal").mkdir()
        (folder / "repository").mkdir()
        (folder / "cabal/config").write_text(
            f"repository local\n  url: file+noindex://{folder}/repository\n"
            f"store-dir: {folder}/store\n"
        )
        self.variables = environment(
            PATH=os.pathsep.join(map(str, [self._tools(), commands(), os.environ["PATH"]])),
            XDG_CACHE_HOME=PLUGIN_CACHE,
            CABAL_DIR=folder / "cabal",
            STACK_ROOT=folder / "stack",
        )

    def _tools(self):
        """Stack wants these beside the compiler, and prefers a name with the version."""
        self.version = run([self.ghc, "--numeric-version"]).strip()
        folder = self.ghc.parent
        if (folder / "runghc").exists() and (folder / "haddock").exists():
            return folder
        tools = self.folder / "tools"
        tools.mkdir()
        for name in ("ghc", f"ghc-{self.version}", "ghc-pkg", "runghc", "haddock"):
            real = folder / ("ghc-pkg" if name == "ghc-pkg" else "ghc")
            (tools / name).write_text(f'#!/bin/sh\nexec {real} "$@"\n')
            (tools / name).chmod(0o755)
        self.ghc = tools / "ghc"
        return tools

    def publish(self, sources, name):
        archive = self.folder / "repository" / f"{name}.tar.gz"
        with tarfile.open(archive, "w:gz") as file:
            file.add(sources, name)
        return archive

    def bank(self, tool):
        """Return a copy of tests/programs/bank, whose third package has become a dependency."""
        if shutil.which(tool) is None:
            missing(f"{tool} is not installed")
        project = shutil.copytree(PROGRAMS / "bank", self.folder / "the bank")
        archive = self.publish(project / "rounding", "rounding-1.0")
        shutil.rmtree(project / "rounding")
        if tool == "stack":
            (project / "cabal.project").unlink()
            settings = _STACK_SETTINGS.format(version=self.version, archive=archive)
            (project / "stack.yaml").write_text(settings)
        return Built(project)

    def run(self, folder, *command, stdin=""):
        done = subprocess.run(
            list(map(str, command)),
            cwd=folder,
            env=self.variables,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE * 2,
        )
        assert_no_traceback(done.stdout)
        return done

    def output(self, folder, *command):
        done = self.run(folder, *command)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def debug(self, folder, words, *typed):
        """Return what `fun-debug` printed before gdb's prompt, and then after each command."""
        settings = ["-nx", "-iex", f"set prompt {PROMPT}", "-iex", "set width 0"]
        text = "".join(f"{command}\n" for command in typed)
        done = self.run(folder, "fun-debug", *settings, *words, stdin=text)
        *outputs, _ = done.stdout.split(PROMPT)
        assert len(outputs) == len(typed) + 1, done.stdout
        return outputs


def fingerprint(folder, left_out=()):
    """Return the contents and the time of each file, but those in folders that are left out."""
    return {
        str(path.relative_to(folder)): (
            hashlib.sha1(path.read_bytes()).digest(),
            path.stat().st_mtime_ns,
        )
        for path in folder.rglob("*")
        if path.is_file() and not set(left_out) & set(path.relative_to(folder).parts)
    }

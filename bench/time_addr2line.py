"""100,000 random addresses through a whole process, beside llvm-symbolizer."""

import random
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.measuring import medians, report
from bench.programs import write_haskell
from gdb_ext.binary.debug_file import find_debug_file, has_dwarf
from gdb_ext.binary.elf import Elf
from gdb_ext.targets.images import open_image
from tests.support.building import BUILDS, ROOT, build, toolchain
from tests.support.debugging import environment, inspect_command

ADDRESSES = 100_000
C_LIBRARY = "/lib/x86_64-linux-gnu/libc.so.6"


def run() -> None:
    if not shutil.which("llvm-symbolizer"):
        print("addr2line: skipped, as llvm-symbolizer is not installed")
        return
    sources = write_haskell(BUILDS / "sources" / "addresses", modules=8, functions=60).parent
    compiler = str(toolchain("ghc-9.6"))
    binary = str(build(sources, [compiler, "-v0", "-g", "Main.hs", "-o", "main"]).binary)
    index = open_image(binary, print).index
    first, *_, last = (entry for entry in index.part_entries if entry.has_lines)
    _compare("Haskell", binary, range(first.start, last.end))
    if Path(C_LIBRARY).exists() and has_dwarf(find_debug_file(Elf(C_LIBRARY))):
        text = Elf(C_LIBRARY).sections[".text"]
        _compare("C (glibc)", C_LIBRARY, range(text.address, text.address + text.size))


def _compare(what: str, binary: str, code: range) -> None:
    chosen = random.Random(1).choices(code, k=ADDRESSES)
    command = inspect_command("addr2line", "-fi", "-e", binary)
    for addresses, amount in ((chosen, "100,000 addresses"), (chosen[:1], "one address")):
        words = "".join(f"{each:#x}\n" for each in addresses)
        with tempfile.TemporaryDirectory() as cache:
            ours = partial(_seconds, command, words, cache)
            peer = partial(_seconds, ["llvm-symbolizer", "-e", binary], words, cache)
            ours(), ours()  # The second question about a binary caches its whole index.
            cold, warm, theirs = medians(partial(_cold_seconds, command, words), ours, peer)
        target = 1 if len(addresses) > 1 else None
        report(f"addr2line, {amount} in {what}, warm", warm, theirs, at_most=target)
        report(f"addr2line, {amount} in {what}, cold", cold, theirs, at_most=3)


def _cold_seconds(command: list[str], words: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return _seconds(command, words, cache)


def _seconds(command: list[str], words: str, cache: str) -> float:
    variables = environment(PYTHONPATH=ROOT, XDG_CACHE_HOME=cache)
    start = time.perf_counter()
    done = subprocess.run(command, input=words.encode(), capture_output=True, env=variables)
    elapsed = time.perf_counter() - start
    if done.returncode or done.stdout.count(b"\n") < 2 * words.count("\n"):
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')}")
    return elapsed

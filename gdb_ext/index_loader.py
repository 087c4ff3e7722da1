"""The only way to an index and its symbol file: from the cache, or else by building them."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError, export_error, import_error
from gdb_ext.index import cache
from gdb_ext.index.reader import Index
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from gdb_ext.model.language import Language
from gdb_ext.parallel import how_it_ended, unnamed_file
from gdb_ext.render.progress import Progress
from gdb_ext.text import decode

_WORTH_A_PROCESS = 2 << 20  # Bytes.
_INDEX_SHARE = 70  # Of a helper's progress, in percent. The rest is for the symbol file.
_MAIN = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from gdb_ext.index_loader import main; main(*sys.argv[2:])"
)
# The helper process writes percentages as single bytes, and then one of these two. The second is
# followed by its error, as JSON.
_DONE, _FAILED = b"\xfe", b"\xff"


class _Found(NamedTuple):
    contents: Index
    checksum: bytes  # It is in the names of what is derived from the index.


def load_index(
    image: Image, language: Language, say: Callable[[str], None], may_delegate: bool = False
) -> Index:
    """Give an image its index, and report progress through `say`.

    With `may_delegate`, a large file is indexed by a helper process. That is for gdb, whose Python
    library is a third slower than the interpreter beside it, and which would keep the memory.
    """
    image.elf.architecture()  # Raises if the processor is not supported.
    progress = Progress(f"indexing {image.name}", say)
    index = _cached_index(image)
    if index is None and may_delegate and (trouble := _delegate(image, progress)) is not None:
        index = _cached_index(image)
        if index is None:
            reason = trouble or "could not store its result in the cache"
            say(f"{image.name}: indexing within gdb, because the helper process {reason}")
    return _attach(image, language, index or _build_index(image, language, progress))


def load_excerpt(image: Image, language: Language, addresses: Sequence[int]) -> bool:
    """Give an image an index for some addresses alone, unless the whole is the better choice.

    Whoever asks twice will ask again, and the whole index is quicker once it is cached.
    """
    asked = image.cache_key + ".asked"
    if any(os.path.exists(cache.path_of(name)) for name in (image.cache_key + ".index", asked)):
        return False
    cache.store(asked, b"")
    try:
        data = language.build_excerpt(image, addresses)
    except BadDataError:  # Building the whole index reports it.
        return False
    if data:
        _attach(image, language, _Found(Index(data), cache.checksum("excerpt", data)))
    return bool(data)


def symbol_file_name(image: Image) -> str:
    return image.cache_name + "-by-start" * image.orders_by_start + ".debug"


def symbol_file(image: Image, progress: Callable[[float], None] = lambda fraction: None) -> bytes:
    """Return the index in the form that gdb reads."""
    from gdb_ext.index.symbol_file import write_symbol_file

    assert image.index is not None and image.language is not None
    # gdb may be given the debug file in the program's place, and that lacks the unwind rows.
    return write_symbol_file(
        image.elf,
        image.index,
        image.language.dwarf_language,
        image.language.value_type,
        image.language.variable_namer(image),
        image.language.stamping(image),
        with_unwind_rows=image.debug is not image.elf,
        orders_by_start=image.orders_by_start,
        progress=progress,
    )


def _attach(image: Image, language: Language, found: _Found) -> Index:
    image.cache_name = f"{image.cache_key}-{found.checksum.hex()}"
    image.language, image.index = language, found.contents
    return found.contents


def _cached_index(image: Image) -> _Found | None:
    entry = cache.load_with_checksum(image.cache_key + ".index")
    found = _Found(Index(entry[0]), entry[1]) if entry else None
    return found if found and found.contents.is_current(image.search) else None


def _build_index(image: Image, language: Language, progress: Callable[[float], None]) -> _Found:
    was_enabled = gc.isenabled()
    gc.disable()  # Nothing becomes garbage until the end, and looking for it doubles the time.
    try:
        data = language.build_index(image, progress)
    except BadDataError as error:
        raise BadDataError(f"{image.elf.path} is damaged: {error}") from error
    finally:
        image.elf.forget_data()
        image.debug.forget_data()
        if was_enabled:
            gc.enable()
    name = image.cache_key + ".index"
    cache.store(name, data)
    return _Found(Index(data), cache.checksum(name, data))


def _delegate(image: Image, progress: Callable[[float], None]) -> str | None:
    """Have a helper process fill the cache, and raise any error that it meets.

    Returns None if none was started. Otherwise it says how the process died, or is empty.
    """
    if image.debug.stat.st_size < _WORTH_A_PROCESS or not cache.is_writable():
        return None
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as messages, open(unnamed_file(), "rb") as stderr:
        try:
            child = _spawn(image, writing, stderr.fileno())
        except OSError:  # Not every gdb has an interpreter beside its Python library.
            return None
        finally:
            os.close(writing)
        received, status = b"", 0
        try:
            while part := messages.read(1 << 16):
                received += part
                if _FAILED not in received and not part.endswith(_DONE):
                    progress(part[-1] / 100)
        finally:
            with contextlib.suppress(OSError):
                os.killpg(child, signal.SIGKILL)  # It has finished, unless the user interrupted.
                status = os.waitpid(child, 0)[1]
        if error := received.partition(_FAILED)[2]:
            raise import_error(*json.loads(error))
        if received.endswith(_DONE):
            return ""
        stderr.seek(0)
        complaints = decode(stderr.read()).strip().splitlines()
        return f"failed: {complaints[-1]}" if complaints else how_it_ended(status)


def _spawn(image: Image, stdout: int, stderr: int) -> int:
    python = os.path.join(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))
    flags = "-ISB" if sys.dont_write_bytecode else "-IS"
    parent = os.path.dirname(os.path.dirname(__file__))
    options = json.dumps([image.orders_by_start, *image.search])
    arguments = parent, image.elf.path, image.debug.path, options
    return os.posix_spawn(
        python,
        [python, flags, "-c", _MAIN, *arguments],
        os.environ,
        file_actions=[
            (os.POSIX_SPAWN_DUP2, stdout, 1),
            (os.POSIX_SPAWN_DUP2, stderr, 2),
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        ],
        setpgroup=0,
    )


def main(path: str, debug_path: str, options: str) -> None:
    """Run as the helper process."""

    def progress(start: int, end: int) -> Callable[[float], None]:
        def report(fraction: float) -> None:
            os.write(1, bytes([start + int((end - start) * fraction)]))

        return report

    try:
        image = Image(Elf(path), debug_path=debug_path)
        image.orders_by_start, *search = json.loads(options)
        image.search = SourceSearch(*search)
        if language := language_of(image.elf):
            _attach(image, language, _build_index(image, language, progress(0, _INDEX_SHARE)))
            cache.store(symbol_file_name(image), symbol_file(image, progress(_INDEX_SHARE, 100)))
        outcome = _DONE
    except Exception as error:  # It is raised again in the parent.
        outcome = _FAILED + json.dumps(export_error(error)).encode()
    with open(1, "wb") as output:  # Once this is closed, the parent need not wait for our exit.
        output.write(outcome)

"""The only way to an index and its symbol file: from the cache, or else by building them."""

from __future__ import annotations

import gc
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gdb_ext import child_process
from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError
from gdb_ext.index import cache
from gdb_ext.index.reader import Index
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from gdb_ext.model.language import Language
from gdb_ext.render.progress import Progress

_WORTH_A_PROCESS = 2 << 20  # Bytes.
_INDEX_SHARE = 70  # Of a helper's progress, in percent. The rest is for the symbol file.


class _Loaded(NamedTuple):
    contents: Index
    checksum: bytes  # The cache names of files that are derived from the index include this.


def load_index(
    image: Image, language: Language, say: Callable[[str], None], may_delegate: bool = False
) -> Index:
    """Give an image its index, and report progress through `say`.

    With `may_delegate`, a large file is indexed by a helper process. That is for gdb, whose Python
    library is a third slower than the interpreter beside it, and which would keep the memory.
    """
    image.elf.architecture()  # Raises if the processor is not supported.
    progress = Progress(f"indexing {image.name}", say)
    loaded = _cached_index(image)
    if loaded is None and may_delegate:
        loaded = _index_from_helper(image, progress, say)
    return _attach(image, language, loaded or _build_index(image, language, progress))


def load_excerpt(image: Image, language: Language, addresses: Sequence[int]) -> bool:
    """Give an image an index for some addresses alone, unless the whole is the better choice.

    Returns whether the image got one. Only the first call for a binary builds an excerpt: a second
    suggests that more will follow, and the whole index is quicker once it is cached.
    """
    asked = image.cache_key + ".asked"
    if any(os.path.exists(cache.path_of(name)) for name in (image.cache_key + ".index", asked)):
        return False
    cache.store(asked, b"")
    try:
        data = language.build_excerpt(image, addresses) if language.build_excerpt else None
    except BadDataError:  # Building the whole index reports the damage.
        return False
    if data:
        _attach(image, language, _Loaded(Index(data), cache.checksum("excerpt", data)))
    return bool(data)


def symbol_file_name(image: Image) -> str:
    """Return the name of an image's symbol file in the cache."""
    return image.cache_name + ("-by-start.debug" if image.orders_by_start else ".debug")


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
        image.language.variable_namer(image) if image.language.variable_namer else None,
        image.language.stamping(image) if image.language.stamping else None,
        with_unwind_rows=image.debug is not image.elf,
        orders_by_start=image.orders_by_start,
        progress=progress,
    )


def _attach(image: Image, language: Language, loaded: _Loaded) -> Index:
    image.cache_name = f"{image.cache_key}-{loaded.checksum.hex()}"
    image.language, image.index = language, loaded.contents
    return loaded.contents


def _cached_index(image: Image) -> _Loaded | None:
    entry = cache.load_with_checksum(image.cache_key + ".index")
    if entry is None:
        return None
    data, checksum = entry
    index = Index(data)
    return _Loaded(index, checksum) if index.is_current(image.search) else None


def _build_index(image: Image, language: Language, progress: Callable[[float], None]) -> _Loaded:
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
    return _Loaded(Index(data), cache.checksum(name, data))


def _index_from_helper(
    image: Image, progress: Callable[[float], None], say: Callable[[str], None]
) -> _Loaded | None:
    """Have a helper process fill the cache. Returns None if this process must do the work."""
    if image.debug.stat.st_size < _WORTH_A_PROCESS or not cache.is_writable():
        return None
    options = json.dumps([image.orders_by_start, *image.search])
    command = child_process.python_command(__name__, "helper_main")
    death = child_process.run_helper(
        [*command, image.elf.path, image.debug.path, options], progress
    )
    if death is None:
        return None
    loaded = _cached_index(image)
    if loaded is None:
        reason = death or "could not store its result in the cache"
        say(f"{image.name}: indexing within gdb, because the helper process {reason}")
    return loaded


def helper_main() -> None:
    """Run as the helper process."""
    child_process.serve_as_helper(lambda: _fill_cache(*sys.argv[1:]))


def _fill_cache(path: str, debug_path: str, options: str) -> None:
    image = Image(Elf(path), debug_path=debug_path)
    image.orders_by_start, *search = json.loads(options)
    image.search = SourceSearch(*search)
    if language := language_of(image.elf):
        progress = child_process.progress_to_parent(0, _INDEX_SHARE)
        _attach(image, language, _build_index(image, language, progress))
        progress = child_process.progress_to_parent(_INDEX_SHARE, 100)
        cache.store(symbol_file_name(image), symbol_file(image, progress))

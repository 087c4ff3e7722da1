"""The only way to an index and its symbol file: from the cache, or else by building them."""

from __future__ import annotations

import atexit
import contextlib
import gc
import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError
from gdb_ext.garbage import without_collections
from gdb_ext.index import cache
from gdb_ext.index.reader import Index
from gdb_ext.index.schema import IndexFacts
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.languages import language_of
from gdb_ext.model.image import Image
from gdb_ext.model.language import Language
from gdb_ext.render.progress import Progress

if TYPE_CHECKING:
    from gdb_ext.child_process import Helper
    from gdb_ext.index.builder import Indexer

_WORTH_A_PROCESS = 2 << 20  # Bytes.
_INDEX_SHARE = 70  # Of a helper's progress, in percent. The rest is for the symbol file.
# By the cache key of a file. The value is None once the file has been asked for.
_early_helpers: dict[str, Helper | None] = {}


def load_index(image: Image, language: Language, say: Callable[[str], None]) -> Index:
    """Give an image its index, and report progress through `say`.

    Where the facts allow it, each part is built only when it is first looked at.
    """
    loader = _Loader(image, language)
    if (index := loader.cached()) is None:
        index = loader.outline(for_addresses=False) or loader.whole(_progress(image, say))
    return index


def load_whole_index(
    image: Image, language: Language, say: Callable[[str], None], may_delegate: bool = False
) -> Index:
    """Give an image an index that has every part, and so can become a symbol file.

    With `may_delegate`, a large file is indexed by a helper process. That is for gdb, whose Python
    library is a third slower than the interpreter beside it, and which would keep the memory.
    """
    loader, progress = _Loader(image, language), _progress(image, say)
    early = _early_helpers.setdefault(image.cache_key, None)
    _early_helpers[image.cache_key] = None
    index = None if early else loader.cached(must_be_whole=True)
    if index is None and may_delegate:
        index = loader.from_helper(early, progress, say)
    return index or loader.whole(progress)


def start_early(image: Image) -> None:
    """Have a helper start on a file that `load_whole_index` is likely to be asked for.

    This may be called from another thread.
    """
    key = image.cache_key
    if key in _early_helpers or os.path.exists(cache.path_of(f"{key}.index")):
        return
    if helper := _start_helper(image):
        if _early_helpers.setdefault(key, helper) is helper:
            atexit.register(lambda: _early_helpers[key] and helper.end())
        else:  # The file has been asked for meanwhile.
            helper.end()


def load_for_addresses(image: Image, language: Language, say: Callable[[str], None]) -> Index:
    """Give an image an index that has names and lines, but perhaps no facts about its modules."""
    loader = _Loader(image, language)
    if (index := loader.cached()) is None:
        index = loader.outline(for_addresses=True) or loader.whole(_progress(image, say))
    return index


def symbol_file_name(image: Image) -> str:
    """Return the name of an image's symbol file in the cache."""
    return image.cache_name + ("-by-start.debug" if image.orders_by_start else ".debug")


def symbol_file(image: Image, progress: Callable[[float], None] = lambda fraction: None) -> bytes:
    """Return the index in the form that gdb reads."""
    from gdb_ext.index.symbol_file import write_symbol_file
    from gdb_ext.index.symbol_schema import Dialect

    index, language = image.index, image.language
    assert index is not None and index.facts["is_whole"] and language is not None
    dialect = Dialect(
        language.dwarf_language,
        language.value_type,
        language.variable_namer(image) if language.variable_namer else None,
        language.stamping(image) if language.stamping else None,
        image.orders_by_start,
        image.arch.has_loose_prologues,
    )
    # gdb may be given the debug file in the program's place, and that lacks the unwind rows.
    with without_collections():
        return write_symbol_file(image.elf, index, dialect, image.debug is not image.elf, progress)


def _progress(image: Image, say: Callable[[str], None]) -> Progress:
    return Progress(f"indexing {image.name}", say)


class _Loader:
    def __init__(self, image: Image, language: Language) -> None:
        image.elf.architecture()  # Raises if the processor is not supported.
        self._image = image
        self._language = language
        self._name = image.cache_key + ".index"

    @cached_property
    def _indexer(self) -> Indexer:
        return self._language.indexer(self._image)

    @contextlib.contextmanager
    def _building(self) -> Iterator[Indexer]:
        try:
            with without_collections():
                yield self._indexer
        except BadDataError as error:
            raise BadDataError(f"{self._image.elf.path} is damaged: {error}") from error

    def _build_part(self, number: int, name: str) -> bytes:
        with self._building() as indexer:
            return indexer.part(number, name)

    def cached(self, must_be_whole: bool = False) -> Index | None:
        entry = cache.load_with_checksum(self._name)
        if entry is None:
            return None
        data, checksum = entry
        index = Index(json.loads(bytes(data)), self._build_part)
        if not index.is_current(self._image.search) or must_be_whole > index.facts["is_whole"]:
            return None
        return self._attach(index, checksum)

    def whole(self, progress: Callable[[float], None]) -> Index:
        try:
            with self._building() as indexer:
                facts = indexer.whole(progress)
        finally:
            self._image.elf.forget_data()
            self._image.debug.forget_data()
        if all(cache.note_use(entry.name) for entry in facts["parts"]):
            del self._indexer  # It holds the symbol table, and the text of every source file.
        return self._store(facts)

    def outline(self, for_addresses: bool) -> Index | None:
        with self._building() as indexer:
            facts = indexer.outline(for_addresses=False)
            if facts is None and for_addresses and (partial := indexer.outline(for_addresses)):
                return self._attach(Index(partial, self._build_part), b"")
        return self._store(facts) if facts else None

    def _store(self, facts: IndexFacts) -> Index:
        data = json.dumps(facts).encode()
        cache.store(self._name, data)
        index = Index(json.loads(data), self._build_part)
        return self._attach(index, cache.checksum(self._name, data))

    def _attach(self, index: Index, checksum: bytes) -> Index:
        """The names of cache entries that are derived from the index include its checksum."""
        image = self._image
        image.cache_name = f"{image.cache_key}-{checksum.hex()}"
        image.language, image.index = self._language, index
        return index

    def from_helper(
        self, early: Helper | None, progress: Callable[[float], None], say: Callable[[str], None]
    ) -> Index | None:
        """Have a helper process fill the cache. Returns None if this process must do the work."""
        image = self._image
        if early and early.command != _helper_command(image):  # gdb has other places for sources.
            early.end()
            early = None
        if (helper := early or _start_helper(image)) is None:
            return None
        death = helper.wait(progress)
        index = self.cached(must_be_whole=True)
        if index is None:
            reason = death or "could not store its result in the cache"
            say(f"{image.name}: indexing within gdb, because the helper process {reason}")
        return index


def _helper_command(image: Image) -> list[str]:
    from gdb_ext import child_process

    options = json.dumps([image.orders_by_start, *image.search])
    command = child_process.python_command(__name__, "helper_main")
    return [*command, image.elf.path, image.debug.path, options]


def _start_helper(image: Image) -> Helper | None:
    from gdb_ext.child_process import Helper

    if image.debug.stat.st_size < _WORTH_A_PROCESS or not cache.is_writable():
        return None
    try:
        return Helper(_helper_command(image))
    except OSError:  # Not every gdb has an interpreter beside its Python library.
        return None


def helper_main() -> None:
    """Run as the helper process."""
    from gdb_ext import child_process

    gc.disable()
    child_process.serve_as_helper(lambda: _fill_cache(*sys.argv[1:]))


def _fill_cache(path: str, debug_path: str, options: str) -> None:
    from gdb_ext import child_process

    image = Image(Elf(path), debug_path=debug_path)
    image.orders_by_start, *search = json.loads(options)
    image.search = SourceSearch(*search)
    if language := language_of(image.elf):
        _Loader(image, language).whole(child_process.progress_to_parent(0, _INDEX_SHARE))
        progress = child_process.progress_to_parent(_INDEX_SHARE, 100)
        cache.store(symbol_file_name(image), symbol_file(image, progress))

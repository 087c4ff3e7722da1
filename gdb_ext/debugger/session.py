"""The current inferior, as the layers below want it: a program, its runtimes and its memory."""

from __future__ import annotations

import contextlib
import gc
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import gdb

from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.objfiles import open_elf, path_of
from gdb_ext.debugger.host.queries import output_of
from gdb_ext.errors import InspectError, MemoryFaultError
from gdb_ext.model import c_unwinder
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.model.language import Language, Runtime
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer
from gdb_ext.text import encode

_TEXT_SECTION = re.compile(rb"(?m)^\s*0x([0-9a-f]+) - 0x[0-9a-f]+ is \.text(?: in (.*))?$")
_WORD_MASK = (1 << 64) - 1


AnyRuntime = TypeVar("AnyRuntime")


class Loaded(NamedTuple):
    program: Program
    languages: list[Language]
    runtimes: list[Runtime]


_images: dict[gdb.Objfile, Image | None] = {}
is_stepping = False  # Then the stops are not the user's.
_value_types: set[str] = set()
_loaded: dict[gdb.Progspace | None, Loaded] = {}


def watch() -> None:
    events = gdb.events
    for registry in (events.new_objfile, events.free_objfile, events.clear_objfiles, events.exited):
        registry.connect(_forget)


def _forget(event: object = None) -> None:
    _loaded.clear()


def add_image(objfile: gdb.Objfile, image: Image) -> None:
    assert image.index is not None and image.language is not None
    _images[objfile] = image
    _value_types.update(image.index.type_names() - {"double", "float"}, [image.language.value_type])
    _forget()


def loaded() -> Loaded:
    space = gdb.current_progspace()
    if space not in _loaded:
        program = Program(_mappings())
        found = dict.fromkeys(image.language for image, _, _ in program.indexed())
        languages = [language for language in found if language]
        _loaded[space] = Loaded(program, languages, [each.runtime(program) for each in languages])
    return _loaded[space]


def language_named(name: str) -> Language:
    for language in loaded().languages:
        if language.name == name:
            return language
    raise InspectError(f"No {name} program is loaded.")


def runtime_named(name: str) -> Runtime:
    return loaded().runtimes[loaded().languages.index(language_named(name))]


def runtime_of(kind: type[AnyRuntime], language: str) -> AnyRuntime:
    runtime = runtime_named(language)
    assert isinstance(runtime, kind)
    return runtime


@contextlib.contextmanager
def many_objects() -> Iterator[None]:
    """For work that keeps all it makes: Python's collector would only go over that again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def value_types() -> set[str]:
    """The names of the types whose values a language prints."""
    return _value_types


def _mappings() -> list[Mapping]:
    """gdb's Python does not say where a file was loaded, but `info files` does."""
    for objfile in [each for each in _images if not each.is_valid()]:
        del _images[objfile]
    found = _TEXT_SECTION.findall(encode(output_of("info files")))
    text_addresses = {os.fsdecode(name): int(start, 16) for start, name in found}
    space = gdb.current_progspace()
    mappings = []
    for objfile in gdb.objfiles():
        image = _image(objfile)
        if image is None or ".text" not in image.elf.sections:
            continue
        is_main = space is not None and path_of(objfile) == path_of(space)
        address = text_addresses.get("" if is_main else _given_name(objfile))
        if address := address or text_addresses.get(path_of(objfile)):
            mappings.append(Mapping(image, address - image.elf.sections[".text"].address))
    return mappings


def _given_name(objfile: gdb.Objfile) -> str:
    """The path by which it was loaded, with its symbolic links."""
    try:
        return objfile.username or ""
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)


def _image(objfile: gdb.Objfile) -> Image | None:
    if objfile not in _images:
        elf = open_elf(objfile)
        _images[objfile] = Image(elf) if elf else None
    return _images[objfile]


def memory() -> Memory:
    """A fresh view, to be dropped before the inferior runs again."""
    inferior = gdb.selected_inferior()

    def read(address: int, size: int) -> bytes:
        try:
            return bytes(inferior.read_memory(address, size))
        except (gdb.MemoryError, OverflowError):
            raise MemoryFaultError(address) from None

    return Memory(read)


def tracer() -> Tracer:
    program, _, runtimes = loaded()
    result = Tracer(program, runtimes, memory())
    result.plumbing = settings.is_on("runtime-frames")
    return result


def registers(
    read: Callable[[str], gdb.Value], names: tuple[str, ...] = c_unwinder.PRESERVED
) -> c_unwinder.Registers:
    """Those of a frame's registers that are known."""
    found = {}
    for name in names:
        try:
            found[name] = int(read(name)) & _WORD_MASK
        except (gdb.error, ValueError):
            continue
    return found


def is_live() -> bool:
    """Whether there is a stopped process that can be resumed."""
    thread, connection = gdb.selected_thread(), gdb.selected_inferior().connection
    return (
        thread is not None
        and thread.is_stopped()
        and connection is not None
        and connection.type != "core"
    )


def require_stack() -> None:
    if gdb.selected_thread() is None:
        raise InspectError("No stack.")

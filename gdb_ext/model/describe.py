"""Names any frame without a debugger: by a language's index, or else as C."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from gdb_ext.binary import cxx_names
from gdb_ext.errors import DECODING_ERRORS
from gdb_ext.index.c_code import ForeignCode
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Image, Program
from gdb_ext.render.backtrace import Description, describe_site

_foreign: WeakKeyDictionary[Image, ForeignCode] = WeakKeyDictionary()


def foreign_code(image: Image) -> ForeignCode:
    if image not in _foreign:
        language = image.language.dwarf_language if image.language else None
        _foreign[image] = ForeignCode(image.elf, image.debug, language)
    return _foreign[image]


def describe(program: Program, site: Site) -> list[Description]:
    """The functions at a site, the innermost inlined one first. There is always at least one.

    A language's inlined calls have sites of their own in a trace, so only C gives several.
    """
    if description := describe_site(program, site):
        return [description]
    mapping = program.mapping_at(site.address)
    if mapping is None:
        return [Description(f"<unknown code at {site.pc:#x}>")]
    image, address = mapping.image, site.address - mapping.bias
    if _is_signal_return(image, address):
        return [Description("<signal handler called>")]
    unnamed = f"<C code in {image.name}>"
    return [
        Description(_source_name(name, linkage_name) or unnamed, location)
        for name, linkage_name, location in foreign_code(image).functions_at(address)
    ] or [Description(unnamed)]


def _source_name(name: str, linkage_name: str) -> str:
    """A C++ function's own name lacks its class, which the linkage name has."""
    demangled = cxx_names.demangle(linkage_name)
    return name if demangled == linkage_name else demangled


def _is_signal_return(image: Image, address: int) -> bool:
    try:
        entry = image.call_frames.entry_at(address)
    except DECODING_ERRORS:
        return False
    return entry is not None and entry.is_signal_frame

"""Names any frame without a debugger: by a language's index, or else as C."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from gdb_ext.binary.errors import DECODING_ERRORS
from gdb_ext.binary.functions import FunctionSymbols
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Image, Program
from gdb_ext.model.listing import Description, describe_site

_symbols: WeakKeyDictionary[Image, FunctionSymbols] = WeakKeyDictionary()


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
    if image not in _symbols:
        _symbols[image] = FunctionSymbols(image.debug if image.debug.has(".symtab") else image.elf)
    return [Description(_symbols[image].name_at(address) or f"<C code in {image.name}>")]


def _is_signal_return(image: Image, address: int) -> bool:
    try:
        entry = image.call_frames.entry_at(address)
    except DECODING_ERRORS:
        return False
    return entry is not None and entry.is_signal_frame

"""Names any frame without a debugger: by a language's index, or else as C."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.index.schema import Location
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.image import Program

_INFERRED = (FrameKind.CONTINUATION, FrameKind.THUNK, FrameKind.INLINED_INTO)


class Description(NamedTuple):
    """What a backtrace says of one function in a frame."""

    name: str
    location: Location | None = None
    symbol: str = ""  # The compiler's own name for the code.
    # A mark: what a frame with no return address is inferred from, or else what is in doubt.
    inferred: str = ""
    note: str = ""  # What is known of the frame, such as that it is a thunk's.


SIGNAL_FRAME = Description("<signal handler called>")


def describe_site(program: Program, site: Site) -> Description | None:
    """Describe a frame of a language. Returns None for code that no language has indexed."""
    place = program.place(site.address)
    if place is None or place.image.language is None:
        return None
    language = place.image.language
    inferred = site.kind.value if site.kind in _INFERRED else language.doubt(place, site)
    return Description(
        place.name, language.span(place), place.symbol, inferred, language.note(place, site)
    )


def describe(program: Program, site: Site) -> list[Description]:
    """Return the functions at a site, the innermost inlined one first. There is at least one.

    A language's inlined calls have sites of their own in a trace, so only C gives several.
    """
    if description := describe_site(program, site):
        return [description]
    mapping = program.mapping_at(site.address)
    if mapping is None:
        return [Description(f"<unknown code at {site.pc:#x}>")]
    if c_unwinder.is_signal_return(program, site.address):
        return [SIGNAL_FRAME]
    index = mapping.image.index
    if index and (name := index.foreign_name(site.address - mapping.bias)):
        return [Description(name)]
    unnamed = f"<C code in {mapping.image.name}>"
    functions = mapping.image.c_code.functions_at(site.address - mapping.bias)
    descriptions = [
        Description(_source_name(name, linkage_name) or unnamed, location)
        for name, linkage_name, location in functions
    ]
    return descriptions or [Description(unnamed)]


def _source_name(name: str, linkage_name: str) -> str:
    """Return a function's name. For C++ it is the demangled linkage name, which has the class."""
    from gdb_ext.binary import cxx_names

    demangled = cxx_names.demangle(linkage_name)
    return name if demangled == linkage_name else demangled

"""Finds a language's record of the past, and gives its renderer gdb's sources and style."""

from __future__ import annotations

from functools import partial

from gdb_ext.debugger.frames.source_lines import source_excerpt, source_lines
from gdb_ext.debugger.session import Session
from gdb_ext.index.schema import Location
from gdb_ext.model.describe import describe_site
from gdb_ext.model.frames import FrameKind, Site
from gdb_ext.model.past import PastAccess
from gdb_ext.model.values import Limits
from gdb_ext.render.past import Describer


def past_of(session: Session, language: str) -> PastAccess:
    """Raises InspectError if the program keeps no record."""
    past = session.runtime(language).past
    assert past is not None  # A language without it does not declare the commands.
    past.require()
    return past


def describer_for(session: Session, limits: Limits | None = None) -> Describer:
    style = session.console.style()
    return Describer(style, partial(_location, session), partial(_source, session), limits)


def _location(session: Session, address: int) -> Location | None:
    description = describe_site(session.program, Site(address, FrameKind.RUNNING))
    return description.location if description else None


def _source(session: Session, address: int) -> str:
    place, location = session.program.place(address), _location(session, address)
    if place is None or location is None:
        return ""
    return "".join(source_lines(place, address, location)[location.line - 1 : location.line])


def excerpt_at(session: Session, address: int) -> list[str]:
    """Return the source line of some code, with its expression marked."""
    place, location = session.program.place(address), _location(session, address)
    return source_excerpt(session.console, place, address, location) if place and location else []

"""The `bt` command of each language, as in `hs bt`."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.backtrace import Backtrace, BacktraceOptions
from gdb_ext.debugger.frames.parked_thread import first_parked_level
from gdb_ext.errors import InspectError
from gdb_ext.model.trace import NO_LIMIT, Trace


def run(extension: Extension, language: str, argument: str) -> None:
    options, session = _parse(argument), extension.session
    if gdb.selected_thread() is None:
        raise InspectError("No stack.")
    if overlay := extension.parked.current():
        backtrace = Backtrace(session, overlay.trace(), first_parked_level())
    else:
        backtrace = Backtrace(session, Trace(options.frames if options.frames > 0 else NO_LIMIT))
        backtrace.follow_selected_thread()
        session.console.write(backtrace.verdict_lines())
    history = [] if options.frames else backtrace.history_lines(language)
    session.console.write([*backtrace.lines(options), *history])


def _parse(argument: str) -> BacktraceOptions:
    options = BacktraceOptions()
    for word in argument.split():
        if word.lstrip("-") == "full":
            options = options._replace(full=True)
        elif word.lstrip("-") == "symbols":
            options = options._replace(symbols=True)
        elif re.fullmatch(r"-?0*[1-9][0-9]{0,17}", word):
            options = options._replace(frames=int(word))
        else:
            raise InspectError(f'Expected a count of frames, "full" or "symbols", not "{word}".')
    return options

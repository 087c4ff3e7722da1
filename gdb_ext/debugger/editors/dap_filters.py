"""An editor's exception filters: which of them are offered, and the catchpoints behind them."""

from __future__ import annotations

import re

import gdb

import gdb_ext
from gdb_ext.debugger.editors import dap_server
from gdb_ext.debugger.editors.dap_server import Json, Original
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host.objfiles import open_elf
from gdb_ext.declaration import Declaration
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS, language_of
from gdb_ext.model.failures import FAILURE_OPTION

_KEY = "exceptionBreakpointFilters"
_NAN_OPTION = "-nan"
_TAKES_NO_TYPES = (_NAN_OPTION, FAILURE_OPTION)
_NAMES = [name for language in DECLARATIONS for name in (language.name, language.prefix)]
_OUR_ADAPTER = re.compile(rf"fun[-_]?gdb|\b(?:{'|'.join(_NAMES)})\b", re.IGNORECASE)


class DapFilters:
    """An editor asks for the filters before it names the program, so the first answer is a guess.

    A `capabilities` event corrects it once the program is loaded.
    """

    def __init__(self, extension: Extension) -> None:
        self._extension = extension
        self._languages: dict[str, Declaration] = {
            name: language for language in DECLARATIONS for name in language.exception_filters
        }
        self._gdbs_filters: list[Json] = list(dap_server.capabilities()[_KEY])
        self._offered = self._gdbs_filters
        self._loaded: set[str] | None = None  # The program's languages; None until it is loaded.
        self._is_foreign = False  # Whether the executable is in none of our languages.
        dap_server.handle_exception_filters(self._languages, self._catch)
        dap_server.replace_request("initialize", self._initialize_request)
        follow = extension.session.errors.contained(self._file_loaded)
        gdb.events.new_objfile.connect(lambda event: follow(event.new_objfile))
        for objfile in gdb.objfiles():
            follow(objfile)

    def announce_if_late(self) -> None:
        """Send all the capabilities, if gdb 14 has answered `initialize` before we were loaded."""
        if dap_server.introduction() is not None:
            self._offered = self._wanted()
            capabilities = {**dap_server.capabilities(), _KEY: self._offered}
            dap_server.send_event("capabilities", {"capabilities": capabilities})

    def _initialize_request(self, arguments: Json, original: Original) -> Json:
        capabilities = original(arguments)
        self._offered = self._wanted()
        return {**capabilities, _KEY: self._offered}

    def _wanted(self) -> list[Json]:
        if self._loaded is None:
            adapter = str((dap_server.introduction() or {}).get("adapterID"))
            is_ours = gdb_ext.installed_python or _OUR_ADAPTER.search(adapter)
            languages, has_gdbs = list(DECLARATIONS), not is_ours
        else:
            languages = [language for language in DECLARATIONS if language.name in self._loaded]
            has_gdbs = self._is_foreign
        filters = [
            {"filter": name, "label": label, "supportsCondition": options not in _TAKES_NO_TYPES}
            for language in languages
            for name, (label, options) in language.exception_filters.items()
        ]
        return filters + self._gdbs_filters if has_gdbs else filters

    def _file_loaded(self, objfile: gdb.Objfile) -> None:
        elf = open_elf(objfile)
        if elf is None:
            return
        language = language_of(elf)
        if objfile == gdb.objfiles()[0]:  # The executable comes first.
            self._loaded, self._is_foreign = set(), language is None
        if language and self._loaded is not None:
            self._loaded.add(language.name)
        if dap_server.introduction() is not None and self._wanted() != self._offered:
            self._offered = self._wanted()
            dap_server.send_event("capabilities", {"capabilities": {_KEY: self._offered}})

    def _catch(self, name: str, types: str) -> gdb.Breakpoint:
        language = self._languages[name]
        label, options = language.exception_filters[name]
        if options in _TAKES_NO_TYPES and types.strip():
            raise dap_server.refusal(f'The filter "{label}" takes no condition.')
        try:
            if options == _NAN_OPTION:
                return self._extension.past(language.name).nans.create()
            argument = " ".join([*options.split(), *types.split()])
            return self._extension.catchpoints(language.name).create(argument)
        except InspectError as error:
            raise dap_server.refusal(str(error)) from None

"""The program that gdb has loaded, in the form that the languages need."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.host import queries, settings
from gdb_ext.debugger.host.console import Console
from gdb_ext.debugger.host.errors import Errors
from gdb_ext.debugger.host.inferior import read_memory, read_registers, split_reads_at
from gdb_ext.debugger.host.objfiles import given_path_of, open_elf, path_of
from gdb_ext.debugger.host.words import key_in
from gdb_ext.debugger.kept_values import KeptValues
from gdb_ext.debugger.process_files import is_in_process
from gdb_ext.errors import InspectError
from gdb_ext.index.schema import C_REAL_SIZES
from gdb_ext.languages import declaration_named, language_named, languages_in
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.model.language import Runtime
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer

if TYPE_CHECKING:
    from gdb_ext.debugger.forcing import Forcing
    from gdb_ext.declaration import Notice


class Loaded(NamedTuple):
    """What one of gdb's program spaces holds."""

    program: Program
    runtimes: dict[str, Runtime]  # By the name of the language.


class Session:
    def __init__(self, errors: Errors) -> None:
        self.errors = errors
        self.console = Console()
        self.value_types: set[str] = set()  # The names of the types that a language prints.
        self.pointer_types: set[str] = set()  # The value types whose words have a stamp.
        self.last_read_frame: gdb.Frame | None = None  # Where a variable was last looked for.
        self.kept = KeptValues(errors, self._stamp, self.is_ours)
        self._notices: dict[Notice, str] = {}
        self._images: dict[gdb.Objfile, Image | None] = {}
        self._loaded: dict[gdb.Progspace | None, Loaded] = {}
        self._text_addresses: dict[gdb.Progspace | None, dict[str, int]] = {}
        events = gdb.events
        for event in (
            events.new_objfile,
            events.free_objfile,
            events.clear_objfiles,
            events.exited,
        ):
            event.connect(self._files_changed)
        events.new_objfile.connect(self._look_ahead)
        events.cont.connect(self._look_ahead)
        settings.listeners.append(self._follow_settings)

    def _follow_settings(self) -> None:
        is_on = settings.is_on("step-libraries")
        if any(loaded.program.steps_into_libraries != is_on for loaded in self._loaded.values()):
            self._forget()

    def _files_changed(self, event: object) -> None:
        self._text_addresses.clear()
        self._forget()

    def _look_ahead(self, event: object) -> None:
        """Ask where the files are before the next stop, if a breakpoint has commands.

        gdb runs those commands after any `gdb.execute`, even in the middle of reporting the stop.
        """
        space = gdb.current_progspace()
        if self._images and space not in self._text_addresses:
            if any(breakpoint.commands for breakpoint in gdb.breakpoints()):
                self._text_addresses[space] = queries.text_addresses()

    def _forget(self) -> None:
        self._loaded.clear()

    def add_image(self, objfile: gdb.Objfile, image: Image) -> None:
        assert image.index is not None and image.language is not None
        self._images[objfile] = image
        self.value_types |= set(image.index.facts["type_names"]) - C_REAL_SIZES.keys()
        self.value_types.add(image.language.value_type)
        self.pointer_types |= image.language.pointer_types
        self._notices |= declaration_named(image.language.name).notices
        self._forget()

    def notice(self, occasion: Notice) -> str:
        """Return a notice in the words of the last language to be loaded that declares it."""
        return self._notices.get(occasion, "")

    def _current(self) -> Loaded:
        space = gdb.current_progspace()
        if space not in self._loaded:
            program = Program(self._mappings(), settings.is_on("step-libraries"))
            split_reads_at(
                section.address + bias
                for image, _, bias in program.indexed()
                for section in image.elf.constant_sections()
            )
            report = self.errors.report_users_bug
            languages = languages_in(program)
            runtimes = {language.name: language.runtime(program, report) for language in languages}
            self._loaded[space] = Loaded(program, runtimes)
        return self._loaded[space]

    @property
    def program(self) -> Program:
        return self._current().program

    @property
    def runtimes(self) -> dict[str, Runtime]:
        return self._current().runtimes

    def runtime(self, language: str) -> Runtime:
        if language not in self.runtimes:
            raise InspectError(f"No {language} program is loaded.")
        return self.runtimes[language]

    @cached_property
    def forcing(self) -> Forcing:
        from gdb_ext.debugger.forcing import Forcing

        return Forcing(lambda: self.program)

    def _stamp(self) -> int:
        for runtime in self.runtimes.values():
            if runtime.variables:
                return runtime.variables.stamp(read_memory())
        return 0

    def is_ours(self, value: gdb.Value) -> bool:
        """Return whether a value is of one of the languages' types."""
        return self.is_our_type(value.type)

    def is_our_type(self, value_type: gdb.Type) -> bool:
        is_named = value_type.code == gdb.TYPE_CODE_TYPEDEF
        return is_named and (value_type.name in self.value_types or bool(key_in(value_type)))

    def is_break_name(self, value_type: gdb.Type) -> bool:
        """Return whether a type is that of a function in one of our symbol files."""
        file = value_type.objfile if value_type.code == gdb.TYPE_CODE_FUNC else None
        types = (language_named(name).value_type for name in self.runtimes)
        return file is not None and any(map(file.lookup_static_symbol, types))

    def memory_for_values(self) -> Memory:
        """Return memory in which thunks are evaluated, if the user has asked for that."""
        is_wanted = settings.is_on("force") and gdb.selected_thread() is not None
        return self.forcing.fresh() if is_wanted else read_memory()

    def tracer(self) -> Tracer:
        program, runtimes = self._current()
        runtime_frames = settings.is_on("runtime-frames")
        return Tracer(program, list(runtimes.values()), read_memory(), runtime_frames)

    def registers(self, frame: gdb.Frame | gdb.PendingFrame | None = None) -> Registers:
        """Return the registers that unwinding needs, by default those of the newest frame."""
        return read_registers(frame or gdb.newest_frame(), self.program.arch.preserved)

    def call_registers(self) -> Registers:
        """Return the newest frame's registers, with a C function's first arguments."""
        return read_registers(gdb.newest_frame(), self.program.arch.at_call)

    def _mappings(self) -> Iterator[Mapping]:
        self._images = {file: image for file, image in self._images.items() if file.is_valid()}
        space = gdb.current_progspace()
        text_addresses = self._text_addresses.get(space) or queries.text_addresses()
        paths_with_symbols = {*map(path_of, gdb.objfiles()), *map(given_path_of, gdb.objfiles())}
        # After `symbol-file`, the file that is run is not among those with symbols.
        executable_address = next(
            (address for path, address in text_addresses.items() if path not in paths_with_symbols),
            0,
        )
        for objfile in gdb.objfiles():
            image = self._image(objfile)
            if image is None or ".text" not in image.elf.sections:
                continue
            path = path_of(objfile)
            address = text_addresses.get(given_path_of(objfile)) or text_addresses.get(path)
            if not address and space is not None and path == path_of(space):
                address = executable_address
            if address:
                yield Mapping(image, address - image.elf.sections[".text"].address)

    def _image(self, objfile: gdb.Objfile) -> Image | None:
        if objfile not in self._images:
            elf = open_elf(objfile)
            self._images[objfile] = Image(elf) if elf and is_in_process(objfile, elf) else None
        return self._images[objfile]

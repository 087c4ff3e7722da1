"""Turns the contents that gdb holds for a source variable into the variable's value."""

from __future__ import annotations

import struct

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.names.labels import POINTER_TYPES
from gdb_ext.haskell.readers.debug_fun import POINTER, Type
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.rts.marks import LOST_VALUES
from gdb_ext.haskell.values import written
from gdb_ext.haskell.values.closure import Closure, Raw
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.program_cache import ProgramCache
from gdb_ext.haskell.values.typed import typed, untyped
from gdb_ext.haskell.variables.contents import MAX_VARIABLES, REQUEST, Form, Key, read_key
from gdb_ext.haskell.variables.gdb_types import NUMBER_FORMATS
from gdb_ext.haskell.variables.same_call import Located, SameCall
from gdb_ext.model.values import Atom, Known, Opaque, Value, placeholder, select_part
from gdb_ext.model.variables import FINGERPRINT_BITS, GONE, Contents, FrameView, Origins, Reading
from gdb_ext.text import printable

_INFERRED = "name inferred"
_OPTIMISED_OUT = Known(Opaque("optimized out"))
_GONE = Known(Opaque(GONE))
_LOST = (_OPTIMISED_OUT, _GONE, *(Known(Opaque(text)) for text in LOST_VALUES.values()))
_C_REALS = {"double": "Double", "float": "Float"}


class VariableReader:
    def __init__(self, inspector: Inspector, cache: ProgramCache, origins: Origins) -> None:
        self._inspector = inspector
        self._cache = cache
        self._types = cache.types
        self._origins = origins

    def read(self, text: str, contents: Contents) -> Reading:
        """Return a variable's value, given the text of the `Key` in its type."""
        key = read_key(text)
        try:
            value, is_inferred = self._read(key, contents)
        except BadDataError as error:
            return Reading(Known(placeholder(error)))
        return Reading(value, _INFERRED if is_inferred else "", value in _LOST)

    def _read(self, key: Key, contents: Contents) -> tuple[Value, bool]:
        if contents.word is None:
            return self._number(key.own_type, contents.number), key.is_inferred
        if key.form is Form.POSITIONAL:
            return self._positional(key.path[int(contents.number)], contents.word), False
        word = self._origins.unstamped(contents.word)
        if word is None:
            return _GONE, False
        if lost := self._cache.lost_values.get(word):
            return Known(Opaque(lost)), False
        if not word & REQUEST:
            whole = typed(self._inspector.closure(word), key.type, self._types)
            return _part(whole, key.path), key.is_inferred
        variable, fingerprint = divmod(word & ~REQUEST, 1 << FINGERPRINT_BITS)
        frame = self._origins.frame_with(fingerprint)
        if frame is None:
            return _GONE, False
        located = self._look_further(variable, frame)
        if located is None:
            return _OPTIMISED_OUT, False
        if located.location.representation == POINTER:
            whole = typed(self._inspector.closure(located.word), key.type, self._types)
        else:
            whole = self._number_in(key.type, located.word.to_bytes(WORD, "little"))
        return _part(whole, key.path), located.location.is_inferred

    def _positional(self, type_name: str, word: int) -> Value:
        if type_name in _C_REALS:
            return self._number_in((_C_REALS[type_name],), word.to_bytes(WORD, "little"))
        pointer = self._origins.unstamped(word) if type_name in POINTER_TYPES else word
        if pointer is None:
            return _GONE
        return self._inspector.variable(type_name, pointer) or _OPTIMISED_OUT

    def _number_in(self, of: Type, data: bytes) -> Value:
        code = NUMBER_FORMATS.get(self._types.innermost(of)[0].removesuffix("#"))
        if code is None:
            return Raw(int.from_bytes(data, "little"))
        return self._number(of, struct.unpack_from(f"<{code}", data)[0])

    def _number(self, of: Type, number: float) -> Value:
        kind = self._types.innermost(of)[0]
        atom = Atom(str(bool(number))) if kind == "Bool" else written.number(kind, number)
        return typed(Known(atom), of, self._types)

    def _look_further(self, variable: int, frame: FrameView) -> Located | None:
        place = self._inspector.program.place(frame.address)
        if place is None or variable == MAX_VARIABLES - 1:
            return None
        modules = self._cache.recorded.get(place.image)
        places = modules.places(place.part.groups[place.routine]) if modules else None
        if places is None:
            return None
        return SameCall(self._inspector.unforced, place, places, frame).find(variable)


def _part(whole: Value, path: tuple[str, ...]) -> Value:
    for label in path:
        try:
            whole = select_part(whole, label)
        except BadDataError:
            raise
        except InspectError:
            inner = untyped(whole)
            is_lazy = isinstance(inner, Closure) and not inner.constructor
            reason = "its record is not evaluated" if is_lazy else "its constructor has none"
            return Known(Opaque(printable(f"no {label}: {reason}")))
    return whole

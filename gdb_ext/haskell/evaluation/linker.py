"""Links expressions against a process, into memory that only the sandbox has.

The program's own symbol always wins, so that no constructor or top-level value has two copies. What
the program's link left out is taken from the libraries, one section at a time.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from gdb_ext.binary.elf import ET_DYN, STT_FUNC, SYMBOL
from gdb_ext.binary.relocatable import ObjectFile, ObjectSymbol
from gdb_ext.errors import BadDataError, InspectError, MemoryFaultError
from gdb_ext.haskell.evaluation.relocating import relocations_for
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.model.image import Mapping, Program
from gdb_ext.model.memory import Memory
from gdb_ext.text import decode, printable

_MEGABYTE = 1 << 20
_SIZE = 192 * _MEGABYTE
_ALIGNMENT, _MAX_ALIGNMENT = 16, 4096
_STT_INDIRECT = 10
_ABSENT_BYTES = 256  # The room for each symbol that is not found, in memory that cannot be read.
# Functions that count as I/O though they make no system call, each after a part of its name.
_REFUSED = {
    # Every read or write of a Handle begins with one of these. Its buffer would hide the attempt.
    b"ableHandle": re.compile(
        rb"\w+_GHCzi(?:Internalzi)?IOziHandleziInternals_"
        rb"(?:zdw)?want(?:Writ|Read|Seek)ableHandle\w*_info"
    ),
    # This would give the sandbox's thread, which is none of the program's.
    b"myThreadId": re.compile(rb"\w+_GHCzi(?:Internalzi)?ConcziSync_myThreadId\d*_info"),
}
_FAULT = re.compile(r"needs memory at (0x[0-9a-f]+), which cannot be read")

# Given a symbol and the object that wants it, returns the object that defines it.
Search = Callable[[bytes, ObjectFile | None], ObjectFile | None]


class _Known(NamedTuple):
    address: int
    kind: int


class ProgramSymbols:
    """The symbols of a process, the executable's first. Each file is read when it is needed."""

    def __init__(self, program: Program) -> None:
        self._unread = sorted(program.mappings, key=lambda file: not file.image.elf.has(".interp"))
        self._tables: list[dict[bytes, tuple[int, int]]] = []
        self._hidden: dict[bytes, tuple[int, int]] = {}

    def find(self, name: bytes, with_hidden: bool) -> _Known | None:
        number = 0
        while number < len(self._tables) or self._read_next():
            if found := self._tables[number].get(name):
                return _Known(*found)
            number += 1
        found = self._hidden.get(name) if with_hidden else None
        return _Known(*found) if found else None

    def matching(self, part: bytes, pattern: re.Pattern[bytes]) -> list[int]:
        """Return the addresses of the symbols that match. `part` is in each of them."""
        while self._read_next():
            pass
        names = ((name, table) for table in self._tables for name in table if part in name)
        return [table[name][0] for name, table in names if pattern.fullmatch(name)]

    def _read_next(self) -> bool:
        if not self._unread:
            return False
        image, bias = self._unread.pop(0)
        table, names = (image.symbols if image.index else image.elf).symbol_tables()
        own, end = {}, names.find
        for start, info, _, section, address, _ in SYMBOL.iter_unpack(table):
            if section and info >> 4:
                own[names[start : end(0, start)]] = address + bias, info & 15
            elif section and image.index:
                self._hidden[names[start : end(0, start)]] = address + bias, info & 15
        self._tables.append(own)
        return True


class Linker:
    """The code and data that have been added to one process. They never move."""

    def __init__(self, program: Program, symbols: ProgramSymbols, near: Mapping, memory: Memory):
        self._code = relocations_for(program.arch)
        self._symbols = symbols
        self.start = _free_range(near, memory, self._code.REACH)
        self.extent = range(self.start, self.start + _SIZE // 2)
        self.data = bytearray(_ALIGNMENT * WORD)  # An info table is read from before its code.
        self.names: dict[int, str] = {}  # The global symbols that have been added.
        self._addresses: dict[bytes, int] = {}
        self._sections: dict[tuple[ObjectFile, int], int] = {}
        self._stubs: dict[bytes, int] = {}
        self._absent: dict[int, bytes] = {}  # By the address that stands for each.
        self._pending: list[tuple[ObjectFile, int]] = []
        self._search: Search = lambda name, source: None

    @cached_property
    def patches(self) -> dict[int, bytes]:
        """What the sandbox must see in place of the program's own code."""
        entries = (at for sign in _REFUSED.items() for at in self._symbols.matching(*sign))
        return dict.fromkeys(entries, self._code.REFUSED_CALL)

    def link(self, name: bytes, search: Search, source: ObjectFile | None = None) -> int:
        """Return a symbol's address, having added all that it needs. Zero if it is not found."""
        tables: list[dict[Any, Any]] = [self.names, self._addresses, self._sections]
        tables += (self._stubs, self._absent)
        sizes, size = list(map(len, tables)), len(self.data)
        self._search = search
        try:
            own = source.defined.get(name) if source else None
            address = self._place(source, own) if source and own else self._address(name, None)
            while self._pending:
                self._relocate(*self._pending.pop(), source)
        except BaseException:  # Nothing may stay half linked, even after Ctrl-C.
            del self.data[size:], self._pending[:]
            for table, kept in zip(tables, sizes, strict=True):
                while len(table) > kept:
                    table.popitem()
            raise
        return 0 if address in self._absent else address

    def add(self, data: bytes, alignment: int = _ALIGNMENT) -> int:
        start = len(self.data) + -len(self.data) % alignment
        if start + len(data) > len(self.extent):
            raise InspectError(f"expressions have added {len(self.extent) >> 20} MiB of code")
        self.data += bytes(start - len(self.data)) + data
        return self.start + start

    def explained(self, failure: str) -> str:
        """Return why an attempt failed, with the symbol's name if it met one that is absent."""
        fault = _FAULT.search(failure)
        address = (int(fault[1], 16) + _ABSENT_BYTES // 2) // _ABSENT_BYTES if fault else 0
        name = self._absent.get(address * _ABSENT_BYTES)
        return _needs(name) if name else failure

    def _stub(self, code: bytes) -> int:
        if code not in self._stubs:
            self._stubs[code] = self.add(code)
        return self._stubs[code]

    def _address(self, name: bytes, source: ObjectFile | None) -> int:
        if name not in self._addresses:
            self._addresses[name] = self._find(name, source)
        return self._addresses[name]

    def _find(self, name: bytes, source: ObjectFile | None) -> int:
        # A link hides the runtime's private symbols. Any other local one may be a namesake.
        is_runtime = name.startswith(b"stg_") or bool(source and "libHSrts" in source.path)
        if known := self._symbols.find(name, with_hidden=is_runtime):
            if known.kind == _STT_INDIRECT:
                return self._stub(self._code.resolving_jump(known.address))
            return known.address
        owner = source if source and name in source.defined else self._search(name, source)
        if owner is None or name not in owner.defined:  # Most of these are never reached.
            address = self.extent.stop + _MEGABYTE + _ABSENT_BYTES * len(self._absent)
            self._absent[address] = name
            return address
        address = self._place(owner, owner.defined[name])
        self.names[address] = decode(name)
        if any(part in name and pattern.fullmatch(name) for part, pattern in _REFUSED.items()):
            self._write(address, self._code.REFUSED_CALL)
        return address

    def _write(self, address: int, data: bytes) -> None:
        self.data[address - self.start : address - self.start + len(data)] = data

    def _place(self, source: ObjectFile, symbol: ObjectSymbol) -> int:
        key = source, symbol.section
        if key not in self._sections:
            data, alignment = source.section(symbol.section)
            self._sections[key] = self.add(data, min(max(alignment, WORD), _MAX_ALIGNMENT))
            self._pending.append(key)
        return self._sections[key] + symbol.value

    def _relocate(self, source: ObjectFile, section: int, expression: ObjectFile | None) -> None:
        start, kinds = self._sections[source, section], self._code.RELOCATIONS
        for offset, number, symbol, addend in source.relocations(section):
            kind = kinds.get(number)
            if kind is None:
                raise InspectError(f"{source.path} has a relocation of type {number}")
            # Every expression has the same names for its own code.
            if symbol.section and (symbol.is_local or source is expression):
                target = self._place(source, symbol)
            else:
                target = self._address(symbol.name, source)
                if target in self._absent and symbol.is_weak:
                    target = 0
                elif target in self._absent and source is expression:
                    raise InspectError(f"The expression {_needs(symbol.name)}.")
            if kind.encode:  # Here the addend belongs to the target, even through a stub.
                target, addend = target + addend, 0
            if kind.is_indirect:
                target = self._stub(target.to_bytes(WORD, "little"))
            if offset + kind.field.size > source.size_of(section):
                raise BadDataError(f"{source.path} is damaged")
            at = start + offset
            origin = at if kind.is_relative else 0
            if abs(target - origin) >= (kind.reach or self._code.REACH) and kind.field.size < WORD:
                target = self._within_reach(symbol.name, target, kind.is_call, source)
            value: int | None = target + addend - origin
            if kind.encode:
                (instruction,) = kind.field.unpack_from(self.data, at - self.start)
                value = kind.encode(instruction, target, at)
            try:
                kind.field.pack_into(self.data, at - self.start, value)
            except struct.error:  # The value is too large, or None.
                raise BadDataError(f"{source.path} cannot be linked with this program") from None

    def _within_reach(self, name: bytes, target: int, is_call: bool, source: ObjectFile) -> int:
        """Return a jump to a distant function. Neither data nor an info table can be moved so."""
        known = self._symbols.find(name, with_hidden=False)
        if is_call or (known and known.kind == STT_FUNC and not name.endswith(b"_info")):
            return self._stub(self._code.far_jump(target))
        raise InspectError(f"{source.path} was not built to be linked with this program")


def _needs(symbol: bytes) -> str:
    return f"needs {printable(decode(symbol))}, which is in neither the program nor its libraries"


def _free_range(near: Mapping, memory: Memory, reach: int) -> int:
    """Return the start of some unused addresses from which a file's code is within reach."""
    image, bias = near
    first = (image.extent.start + bias) // _MEGABYTE * _MEGABYTE
    # What is linked for a fixed address must be low. C's heap grows up towards it from beneath.
    highest = first - _SIZE if image.elf.type == ET_DYN else reach - _SIZE
    for start in range(highest, highest - reach // 2, -_SIZE):
        if not any(_is_mapped(memory, at) for at in range(start, start + _SIZE, _MEGABYTE // 2)):
            return start
    raise InspectError(f"the process has no room for an expression near {image.name}")


def _is_mapped(memory: Memory, address: int) -> bool:
    try:
        memory.read(address, 1)
    except MemoryFaultError:
        return False
    return True

"""The `.debug_fun` section, which `fun-ghc` writes. docs/debug-fun.md specifies it.

The linker joins one record for each module. This is a stored format: a change that an older reader
would misread needs a new `VERSION`, and this reader must go on reading the earlier ones.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from gdb_ext.errors import BadDataError

SECTION = ".debug_fun"
VERSION = 3
MAGIC = b"FUN\0"
_START = struct.Struct("<4sI")  # The magic and the version. Any later version starts so too.
_HEADER = struct.Struct("<4sIIII")  # Then the number of addresses, and the sizes of two texts.
_ADDRESSED = ("calls", "rows", "captures")  # In the order of their addresses in a record.
_T = TypeVar("_T")

Span = tuple[int, int, int, int]  # A line and a column, and those just past the end.
# A name, and then any arguments. Names are qualified, but for type variables and GHC's own types.
Type = tuple[Any, ...]
UNKNOWN_TYPE: Type = ("_",)
POINTER = "P64"  # Any other representation is a letter, I or F, and a number of bits.


class SourceVariable(NamedTuple):
    name: str
    type: Type
    file: str
    scope: Span
    is_parameter: bool  # True only for the parameters of a named function.
    binding: Span | None  # The whole definition, if `let` or `where` binds the variable.
    function: Span  # All the clauses of the innermost named binding around the variable.


class VariableLocation(NamedTuple):
    """Where a variable's value is."""

    variable: int  # An index into `Places.variables`.
    representation: str
    is_inferred: bool
    # A register's name: for its value, or with an offset for the word at that distance from it.
    # Hp with an offset stands for that sum itself. In a `Captures`, this is empty.
    register: str
    offset: int | None
    loads: tuple[int, ...] = ()  # Then add each of these in turn, and read what is there.
    is_in_thunk: bool = False  # If so, the first load holds only until the thunk is overwritten.


class RowKind(IntEnum):
    RUNNING = 0  # The row applies from its address to that of the next row.
    RETURN = 1  # The row applies in a frame that waits to return to its address.


class LocationRow(NamedTuple):
    address: int
    kind: RowKind
    locations: tuple[VariableLocation, ...]
    caller_at: int | None  # How far above Sp the frame that the procedure returns to is.


class Captures(NamedTuple):
    """What the closures of one procedure hold."""

    address: int
    locations: tuple[VariableLocation, ...]  # Each offset is from the untagged closure.
    # The numbers of the closures that wait to go on with the same call, innermost first.
    continuations: tuple[int, ...]
    is_continuation: bool
    defines: tuple[int, ...]  # The variables that `let` or `where` binds to the closure.


class RecordedCall(NamedTuple):
    address: int  # The call's return address.
    file: str
    line: int
    column: int


class RecordedField(NamedTuple):
    label: str
    type: Type
    is_strict: bool
    is_unpacked: bool


class DataConstructor(NamedTuple):
    name: str
    fields: tuple[RecordedField, ...]
    is_infix: bool
    precedence: int


class TypeDeclaration(NamedTuple):
    keyword: str  # "data", "newtype" or "type".
    name: str
    parameters: tuple[str, ...]
    constructors: tuple[DataConstructor, ...]  # In the order of their tags.
    meaning: Type | None = None  # What a synonym stands for.


class BindingSpan(NamedTuple):
    name: str  # Such as `total.go` or `(Shape Item).area`.
    span: Span


class Summary(NamedTuple):
    """The first text of a record. The field names are the stored keys."""

    module: str
    file: str
    digest: str  # The source's `code_digest`. Empty in version 1.
    bindings: list[BindingSpan]  # Empty in version 1.
    declarations: list[TypeDeclaration]
    calls: list[RecordedCall]
    skeleton: str = ""  # Only in version 1: the source, without its comments and strings.
    has_probes: bool = False  # If so, the second text is a `SiteTable`, and not `Places`.
    # The module's package, a folder, the path of its interface file from there, and that's digest.
    interface: tuple[str, ...] = ()
    scope: str = ""  # JSON, which module_scope.py reads when an expression first needs it.


class Places(NamedTuple):
    """The second text of a record: where each variable is. The field names are the stored keys."""

    variables: list[SourceVariable]
    rows: list[LocationRow]
    captures: list[Captures]


def contains(outer: Span, inner: Span) -> bool:
    return outer[:2] <= inner[:2] and inner[2:] <= outer[2:]


def encode(summary: Summary, places: Places) -> tuple[bytes, list[int], bytes]:
    """Return a record's header, its addresses, and what follows them."""
    addresses: list[int] = []
    texts = []
    for part in (summary, places):
        fields = part._asdict()
        fields.pop("skeleton", None)
        for name in filter(fields.__contains__, _ADDRESSED):
            addresses += (item[0] for item in fields[name])
            fields[name] = [item[1:] for item in fields[name]]
        texts.append(_packed(fields))
    header = _HEADER.pack(MAGIC, VERSION, len(addresses), *map(len, texts))
    return header, addresses, b"".join(texts)


def encode_probed(summary: Summary, table: dict[str, Any], count: int) -> tuple[bytes, bytes]:
    """Return what comes before and after the addresses in the record of a debug build's module."""
    fields = summary._replace(has_probes=True)._asdict()
    del fields["skeleton"]
    texts = _packed(fields), _packed(table)
    return _HEADER.pack(MAGIC, VERSION, count, *map(len, texts)), b"".join(texts)


def _packed(fields: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(fields, separators=(",", ":")).encode(), 3)


def record_extents(section: bytes) -> Iterator[tuple[int, int]]:
    """Yield the offset and the size of each module's record."""
    at = 0
    while at < len(section):
        if len(section) - at < _HEADER.size or _START.unpack_from(section, at)[0] != MAGIC:
            raise BadDataError(f"{SECTION} is damaged at offset {at:#x}")
        _, version, count, *sizes = _HEADER.unpack_from(section, at)
        if version > VERSION:
            raise BadDataError(f"{SECTION} has version {version}, which needs a newer fun-gdb")
        size = _HEADER.size + 8 * count + sum(sizes)
        if at + size > len(section):
            raise BadDataError(f"{SECTION} is cut short")
        yield at, size
        at += size


def addresses_in(record: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{_HEADER.unpack_from(record)[2]}Q", record, _HEADER.size)


def without_addresses(record: bytes) -> bytes:
    """Return all of a record that a linker leaves as it is."""
    return record[: _HEADER.size] + record[_HEADER.size + 8 * _HEADER.unpack_from(record)[2] :]


def read_summary(record: bytes) -> Summary:
    with text_of(record, 0) as fields:
        calls = zip(addresses_in(record), fields["calls"], strict=False)
        if _START.unpack_from(record)[1] == 1:
            digest, bindings, skeleton = "", [], checked(str, fields["skeleton"])
        else:
            digest, bindings, skeleton = checked(str, fields["digest"]), fields["bindings"], ""
        return Summary(
            checked(str, fields["module"]),
            checked(str, fields["file"]),
            digest,
            list(map(_binding_span, bindings)),
            list(map(as_declaration, fields["declarations"])),
            [
                RecordedCall(at, checked(str, file), *numbers_in(place, 2))
                for at, (file, *place) in calls
            ],
            skeleton,
            bool(fields.get("has_probes")),
            _interface(fields.get("interface", ())),
            checked(str, fields.get("scope", "")),
        )


def _interface(listed: Any) -> tuple[str, ...]:
    if len(listed) not in (0, 4) or any("\0" in checked(str, part) for part in listed):
        raise ValueError
    return tuple(listed)


def interface_digest(contents: bytes) -> str:
    from hashlib import sha256

    return sha256(contents).hexdigest()[:32]


def read_places(record: bytes) -> Places:
    with text_of(record, 1) as fields:
        variables = list(map(as_variable, fields["variables"]))
        rows, captures, addresses = fields["rows"], fields["captures"], addresses_in(record)
        remaining = iter(addresses[len(addresses) - len(rows) - len(captures) :])

        def locations(listed: Any) -> tuple[VariableLocation, ...]:
            return tuple(_location(item, len(variables)) for item in listed)

        return Places(
            variables,
            [
                LocationRow(next(remaining), RowKind(kind), locations(listed), _optional(caller_at))
                for kind, listed, caller_at in rows
            ],
            [
                Captures(
                    next(remaining),
                    locations(listed),
                    tuple(range(len(captures))[number] for number in waiting),
                    bool(is_continuation),
                    numbers_in(defines),
                )
                for listed, waiting, is_continuation, defines in captures
            ],
        )


@contextmanager
def text_of(record: bytes, number: int) -> Iterator[Any]:
    """Give one of a record's texts as JSON. Any failure to make sense of it is damage."""
    _, _, count, *sizes = _HEADER.unpack_from(record)
    start = _HEADER.size + 8 * count + sum(sizes[:number])
    try:
        yield json.loads(zlib.decompress(record[start : start + sizes[number]]))
    except (zlib.error, ValueError, TypeError, LookupError, StopIteration, RecursionError):
        raise BadDataError(f"a record of {SECTION} is damaged") from None


def checked(kind: type[_T], value: object) -> _T:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _optional(number: object) -> int | None:
    return None if number is None else checked(int, number)


def numbers_in(listed: Any, count: int | None = None) -> Any:
    if count not in (None, len(listed)):
        raise ValueError
    return tuple(checked(int, number) for number in listed)


def as_type(listed: Any) -> Type:
    """Return a type from the lists that JSON has made of it."""
    return (checked(str, listed[0]) or UNKNOWN_TYPE[0], *map(as_type, listed[1:]))


def _binding_span(listed: Any) -> BindingSpan:
    name, span = listed
    return BindingSpan(checked(str, name), numbers_in(span, 4))


def as_variable(listed: Any) -> SourceVariable:
    name, of, file, scope, is_parameter, binding, function = listed
    return SourceVariable(
        checked(str, name),
        as_type(of),
        checked(str, file),
        numbers_in(scope, 4),
        bool(is_parameter),
        numbers_in(binding, 4) if binding else None,
        numbers_in(function, 4),
    )


def _location(listed: Any, variables: int) -> VariableLocation:
    variable, representation, is_inferred, register, offset, loads, is_in_thunk = listed
    return VariableLocation(
        range(variables)[variable],
        checked(str, representation),
        bool(is_inferred),
        checked(str, register),
        _optional(offset),
        numbers_in(loads),
        bool(is_in_thunk),
    )


def as_declaration(listed: Any) -> TypeDeclaration:
    keyword, name, parameters, constructors, meaning = listed
    return TypeDeclaration(
        checked(str, keyword),
        checked(str, name),
        tuple(checked(str, parameter) for parameter in parameters),
        tuple(map(_constructor, constructors)),
        as_type(meaning) if meaning else None,
    )


def _constructor(listed: Any) -> DataConstructor:
    name, fields, is_infix, precedence = listed
    typed = tuple(
        RecordedField(checked(str, label), as_type(of), bool(is_strict), bool(is_unpacked))
        for label, of, is_strict, is_unpacked in fields
    )
    return DataConstructor(checked(str, name), typed, bool(is_infix), checked(int, precedence))

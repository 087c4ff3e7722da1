"""The part of a profile's summary that names hot functions which were not specialised."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import Procedures, facts_of, haskell_files
from gdb_ext.haskell.names.labels import is_label
from gdb_ext.haskell.source.parsed import parse_source
from gdb_ext.index.part import IndexPart
from gdb_ext.index.schema import Location, Origin
from gdb_ext.model.image import Image, Program
from gdb_ext.model.profile import ProfileFrame, ProfileStack
from gdb_ext.text import printable

_HOT_SHARE = 0.05
_MIN_SAMPLES, _MIN_SIGHTINGS = 5, 2
_MAX_CALLERS = 3
# A module with its dot, and then a top-level name without its local parts, or else an operator.
_NAME = re.compile(r"((?:[^\W\da-z_][\w']*\.)+)(?:([^\W\d][\w']*#*)(?:\..+)?|(.+))")
_MAX_TAG = 7

Caller = tuple[str, Location | None]


def advice_lines(
    stacks: Mapping[ProfileStack, int], sightings: Mapping[Program, Mapping[str, Counter[str]]]
) -> Iterator[str]:
    """Yield each hot function that was seen with a dictionary, its callers, and the likely cure."""
    samples = sum(stacks.values())
    shares: Counter[str] = Counter()
    beneath: dict[str, Counter[Caller]] = defaultdict(Counter)
    for stack, count in stacks.items():
        if user_calls := [call for call in stack.calls if call.is_own]:
            function = top_level(user_calls[-1].name)
            shares[function] += count
            if caller := _caller_of(user_calls, function):
                beneath[function][caller.name, caller.location] += count
    held: dict[str, Counter[str]] = defaultdict(Counter)
    images = {image for program in sightings for image, _, _ in haskell_files(program)}
    for by_function in sightings.values():
        for name, dictionaries in by_function.items():
            held[top_level(name)] += dictionaries
    heading = ["", "Hot functions that are still passed class dictionaries at run time:"]
    for function, count in shares.most_common():
        seen = sorted(name for name, times in held[function].items() if times >= _MIN_SIGHTINGS)
        is_hot = count >= max(_HOT_SHARE * samples, _MIN_SAMPLES)
        if seen and is_hot and is_overloaded(function, seen, images):
            yield from heading
            heading = []
            yield f"{count / samples:7.1%}  {printable(function)}"
            callers = [user for image in images for user in _references(image, function)]
            for label, text in _details(function, seen, callers, beneath[function]):
                yield f"{'':9}{label + ':':<14}{printable(text)}"


def is_overloaded(function: str, dictionaries: list[str], images: Iterable[Image]) -> bool:
    """Return whether a function was passed a dictionary.

    At -O0, any function may also hold one that it has built itself, such as `Eq [Char]`.
    """
    module = _module(function)
    for image in images:
        path = facts_of(image.index)["sources"].get(module[:-1]) if image.index else None
        if parsed := path and parse_source(path):
            if declared := parsed.signatures.get(function.removeprefix(module)):
                return "=>" in declared or "⇒" in declared
    # A dictionary that was built at run time is named by its class alone.
    return any(" " in name for name in dictionaries)


def top_level(name: str) -> str:
    """Return `Main.f` for its local binding `Main.f.go`, since that is where a pragma goes."""
    match = _NAME.fullmatch(name)
    return match[1] + (match[2] or match[3]) if match else name


def _module(name: str) -> str:
    match = _NAME.fullmatch(name)
    return match[1] if match else ""


def _caller_of(calls: list[ProfileFrame], function: str) -> ProfileFrame | None:
    """Return the innermost call that is not part of a top-level function."""
    return next((call for call in reversed(calls) if top_level(call.name) != function), None)


def _details(
    function: str, dictionaries: list[str], callers: list[Caller], beneath: Counter[Caller]
) -> Iterator[tuple[str, str]]:
    yield "dictionaries", ", ".join(dictionaries)
    on_stack = Counter({top_level(name): count for (name, _), count in beneath.items()})
    callers = sorted(dict.fromkeys(callers), key=lambda caller: -on_stack[top_level(caller[0])])
    if callers:
        text = _listed(callers[:_MAX_CALLERS])
        if len(callers) > _MAX_CALLERS:
            text += f" and {len(callers) - _MAX_CALLERS} more"
        yield "called from", text
    elif beneath:
        callers = [caller for caller, _ in beneath.most_common(1)]
        yield "runs under", _listed(callers)
    yield "likely cure", _cure(function, [name for name, _ in callers])


def _listed(callers: Iterable[Caller]) -> str:
    return ", ".join(f"{name} at {place}" if place else name for name, place in callers)


def _cure(function: str, callers: list[str]) -> str:
    module = _module(function)
    binding = function.removeprefix(module)
    if not module:
        return "INLINABLE or SPECIALISE, with -O; -finfo-table-map shows on which function"
    if binding.startswith("("):
        return "{-# SPECIALISE instance ... #-}, or INLINABLE on the method; build with -O"
    if not (binding[0].isalpha() or binding[0] == "_"):  # An operator.
        binding = f"({binding})"
    specialise = f"{{-# SPECIALISE {binding} :: ... #-}}"
    if callers and all(_module(caller) == module for caller in callers):
        return f"{specialise}; build with -O"
    return f"{{-# INLINABLE {binding} #-}} or {specialise}; build with -O"


def _references(image: Image, function: str) -> Iterator[Caller]:
    """Yield the code that mentions a function. The stack would miss tail calls."""
    assert image.index is not None
    routines = [
        (part, routine)
        for part in image.index.own_parts()
        for routine, origin in enumerate(part.origins)
        if origin >= Origin.PROGRAM
    ]
    targets = set(_addresses_of(image, routines, function))
    scanner = backend_for(image.arch).scanner
    if not targets or scanner is None:
        return
    code = scanner.code_of(image.elf)
    for part, routine in routines:
        start = part.entries[routine]
        data = code.bytes_between(start, part.ends[routine])
        for offset in scanner.offsets_that_mention(data, start, targets, code.linked_word):
            line_range = part.line_range_at(start + offset)
            name = part.line_range_name(line_range)
            if top_level(name) != function and not is_label(name):
                yield name, part.location(part.line_range_positions[line_range])


def _addresses_of(
    image: Image, routines: list[tuple[IndexPart, int]], function: str
) -> Iterator[int]:
    """Yield the entries of a function's unspecialised copies, and their closures with every tag."""
    for part, routine in routines:
        entry, symbol = part.entries[routine], part.symbol(routine)
        if part.line_range_name(part.line_range_at(entry)) != function:
            continue
        is_specialised = "zds" in symbol  # `$s`, in GHC's Z-encoding.
        if is_specialised or part.read(Procedures).parent[routine]:
            continue
        yield entry
        if closure := image.symbol(symbol.removesuffix("_info") + "_closure"):
            address, _ = closure
            yield from range(address, address + _MAX_TAG + 1)

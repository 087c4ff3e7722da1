"""The type and message of an exception that is being raised.

The exception is often still a thunk then. What that thunk holds and refers to usually tells both.
"""

from __future__ import annotations

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions.evidence import INSTANCE, MAKERS, Evidence
from gdb_ext.haskell.handles import io_error
from gdb_ext.haskell.library.sequences import string_of
from gdb_ext.haskell.values import literals, references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.exceptions import Raised
from gdb_ext.model.values import Certainty, Limits
from gdb_ext.render.value import show
from gdb_ext.text import decode, printable

LOOP_TYPE = "NonTermination"  # Of <<loop>>.

_WRAPPERS = (".SomeException", ".SomeAsyncException")
# The exception types that hold nothing but their message.
_ONLY_TEXT = {made for made in MAKERS.values() if made not in ("IOException", "ArithException")}
_CONSTRUCTORS = {name: (name,) for name in _ONLY_TEXT} | {"IOException": ("IOError",)}
_MAX_WRAPPING = 6
_LIMITS = Limits(elements=400, depth=6)


def describe(inspector: Inspector, exception: Closure) -> Raised:
    """Return an exception's type and message, and how certain the type is."""
    try:
        return _describe(inspector, exception)
    except BadDataError as error:
        return Raised((), Certainty.UNKNOWN, f"<unreadable: {error}>")


def _describe(inspector: Inspector, value: Closure) -> Raised:
    types: list[str] = []
    for _ in range(_MAX_WRAPPING):
        if value.constructor.endswith(_WRAPPERS):
            types.append(_type_of(inspector, value.field(0)))
            value = value.field(-1)
        elif not types and (inner := _passed_on(inspector, value)):
            value = inner
    evidence = Evidence(inspector, value)
    certainty = Certainty.KNOWN
    if not types and evidence.certain_type:
        types = [evidence.certain_type]
    elif not types or "" in types:
        types = list(evidence.types)
        certainty = Certainty.INFERRED if types else Certainty.UNKNOWN
    type_name = types[-1] if certainty is Certainty.KNOWN else ""
    if type_name and not value.constructor:
        held = [part for part in evidence.values if _is_of_type(inspector, part, type_name)]
        if len(held) == 1 and evidence.certain_type and _is_converted(inspector, value, evidence):
            value = held[0]
    constructors: tuple[str, ...] = _CONSTRUCTORS.get(type_name, ())
    if value.constructor:
        constructors += (inspector.constructor(value.table).name,)
    elif type_name and not constructors:
        constructors = tuple(inspector.declarations.constructors_of(type_name))
    message = _message(inspector, value, type_name, evidence)
    return Raised(tuple(types), certainty, message, constructors, evidence.calls, evidence.made_by)


def _passed_on(inspector: Inspector, thunk: Closure) -> Closure | None:
    """Return `e` if this is base's thunk for `toException e`, and `e` is a SomeException."""
    if not references.has_code(thunk) or len(thunk.fields) != 2:
        return None
    dictionaries = [inspector.dictionary_name(field) for field in thunk.fields]
    if "Exception SomeException" not in dictionaries:
        return None
    if not Evidence(inspector, thunk).is_conversion:
        return None
    return thunk.fields[1 - dictionaries.index("Exception SomeException")]


def _type_in(representation: Closure) -> str:
    """Return the outermost name in an evaluated TypeRep."""
    for _ in range(_MAX_WRAPPING):
        if representation.constructor.endswith(".TrTyCon"):
            name = representation.field(0).field(1)
            if name.constructor.endswith(".TrNameS"):
                return printable(decode(name.heap.memory.c_string(name.first_raw("Q"), 200)))
        if not representation.constructor.endswith(".TrApp"):
            break
        representation = representation.field(0)
    return ""


def _type_of(inspector: Inspector, dictionary: Closure) -> str:
    if dictionary.constructor and (name := _type_in(dictionary.field(0))):
        return name
    if instance := INSTANCE.search(inspector.dictionary_name(dictionary)):
        return instance[1]
    return next(iter(Evidence(inspector, dictionary).types), "")


def _is_of_type(inspector: Inspector, value: Closure, type_name: str) -> bool:
    name = inspector.constructor(value.table)
    if declared := inspector.declarations.type_of(name):
        return declared == type_name
    if type_name in _CONSTRUCTORS:
        return name.name.startswith(_CONSTRUCTORS[type_name])
    # base's exceptions are declared in modules that are named after them.
    is_bases = "Exception" in name.module and not value.constructor.endswith(_WRAPPERS)
    return is_bases or name.name == type_name


def _is_converted(inspector: Inspector, thunk: Closure, evidence: Evidence) -> bool:
    """Return whether a thunk only converts what it refers to, and builds no exception around it."""
    if evidence.is_library_code:
        return True
    built = references.in_code(inspector, thunk.table.address).code
    return all("xception" in code.name or code.name.startswith(("stg_", "<")) for code in built)


def _quoted(text: str) -> str:
    return literals.string(map(ord, text[: _LIMITS.elements]), len(text) > _LIMITS.elements).text


def _message(inspector: Inspector, value: Closure, type_name: str, evidence: Evidence) -> str:
    is_text = False
    if value.constructor.startswith("GHC.Exception.ErrorCall"):
        value = value.field(0)
        evidence, is_text = Evidence(inspector, value), string_of(value) is not None
    elif value.constructor == io_error.CONSTRUCTOR:
        return io_error.decode(value).message
    elif value.constructor and (value.constructor != "GHC.Types.:" or type_name not in _ONLY_TEXT):
        return show(value, _LIMITS)
    texts = list(dict.fromkeys([*evidence.strings, *evidence.fragments]))
    if type_name == "PatternMatchFail" and (failed := [text for text in texts if "|" in text]):
        return _quoted(failed[0].replace("|", ": no match in ", 1))
    # The user's own code may be about to add to a string that it holds.
    is_whole = (
        is_text or evidence.is_library_code or (len(texts) == 1 and bool(evidence.certain_type))
    )
    if evidence.strings and type_name in _ONLY_TEXT and is_whole:
        return _quoted(evidence.strings[0])
    parts_shown = [*map(_quoted, texts)] or [show(part, _LIMITS) for part in evidence.values]
    if parts_shown:
        return "not evaluated yet; it is made from " + ", ".join(parts_shown)
    return f"not evaluated yet: {show(value, _LIMITS._replace(captured=True, depth=2))}"

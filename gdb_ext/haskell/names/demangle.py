"""From GHC's symbols to the names that the programmer wrote."""

from __future__ import annotations

import re
from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from gdb_ext.haskell.names.zencoding import z_decode
from gdb_ext.text import printable

_SUFFIXES = "con_info|con_entry|static_info|closure_tbl|info|entry|closure|bytes|slow|srt"
# Package, module and name; with -fexpose-internal-symbols, a unique follows.
_SYMBOL = re.compile(rf"([A-Za-z0-9]+)_([A-Za-z0-9]+)((?:_[A-Za-z0-9]+){{0,2}}?)_({_SUFFIXES})")
_MODULE = re.compile(r":?[^\W\da-z_][\w']*(?:\.[^\W\da-z_][\w']*)*")
_PACKAGE_VERSION = re.compile(r"-\d+(?:\.\d+)*(?:-.*)?$")
_COMPILER_PREFIX = re.compile(r"^(?:\$(?!sel:)(?:dm|[wsWbm])(?=.))+")
_FIELD_SELECTOR = re.compile(r"\$(?:sel:(.+):[^:]+|fld:[^:]+:(.+))")
_CAPITALISED = re.compile(r"[A-Z][a-z0-9_']*")
_OPERATOR_CHARACTER = r"[^\w\s(),;\[\]`{}\"']"
_BARE = re.compile(rf"(?:[^\W\d][\w']*\.|\([^.]*\)\.)*([^\W\d][\w']*#*|{_OPERATOR_CHARACTER}+)")
_CLASS_SYMBOL = re.compile(rb"CZC([A-Za-z0-9]+)_(?:con_info|closure)\0")
_DICTIONARY_SYMBOL = re.compile(rb"_(zdf(?:[A-Za-y0-9]|z[A-Za-tv-z0-9])+)_closure(?=\0)")
_FLOATED_VARIABLE = re.compile(r"_(?=[^A-Z\d_])")
_SUPERCLASS = re.compile(r"\$cp\d+[A-Z]")
_TRANSFORMER = re.compile(r"Monad(?:Accum|Cont|Error|Reader|RWS|Select|State|Writer)T\d*")
# A unit and a module, and then the module again with the import's name.
_WRAPPER_STUB = re.compile(r"\$[^$]+\$([\w.']+)\$\1_(.+)")
_DIGITS = "0123456789"
_INSTANCE_IN_NAME = re.compile(r"\.\(([^\W\d_].*?)\)(?:\.|$)")

# The compiler numbers the pieces of an instance. In these packages, only the types that
# _NUMBERED_TYPE matches have digits of their own.
_CORE_PACKAGES = frozenset("base containers ghc-bignum ghc-internal ghc-prim transformers".split())
_NUMBERED_TYPE = re.compile(
    r"(?:Int|Word|Tuple|Par|Rec|Generically|(?:(?<![A-Z])|TYPE)[IKMUVW])\d+$"
)

# Modules of ghc-internal that base offers without the GHC prefix.
_BASE_ROOTS = frozenset("Control Data Debug Foreign Numeric System Text Type Unsafe".split())

STANDARD_CLASSES = frozenset(
    """Alternative Applicative Arrow ArrowApply ArrowChoice ArrowLoop ArrowPlus ArrowZero Bifoldable
    Bifoldable1 Bifunctor Binary Bitraversable Bits Bounded BufferedIO Category Contravariant Data
    Enum Eq Eq1 Eq2 Exception FiniteBits Floating Foldable Foldable1 Fractional Functor Generic
    Generic1 IArray IODevice Integral IsList IsString Ix MArray Monad MonadAccum MonadCont
    MonadError MonadFail MonadFix MonadIO MonadPlus MonadRWS MonadReader MonadSelect MonadState
    MonadTrans MonadWriter MonadZip Monoid NFData NFData1 NFData2 Num Ord Ord1 Ord2 PrintfArg
    PrintfType RawIO Read Read1 Read2 Real RealFloat RealFrac Semigroup Show Show1 Show2 Storable
    Traversable""".split()
)
_ONE_PARAMETER_MONADS = frozenset(
    "Monad MonadCont MonadFail MonadFix MonadIO MonadPlus MonadTrans MonadZip".split()
)
# A digit after one of these methods is the compiler's. In others, such as liftA2 and foldr1, it may
# be part of the name.
_METHODS_WITHOUT_DIGITS = frozenset(
    """abs compare div divMod elem enumFrom enumFromThen enumFromThenTo enumFromTo fmap foldMap
    fromEnum fromInteger gfoldl gmapM gmapMo gmapMp gmapQ gmapQi gmapQl gmapQr gmapT gunfold index
    inRange length mappend max mconcat min mod negate pred pure quot quotRem range rangeSize
    readList readListPrec readPrec readsPrec rem return sconcat sequenceA show showList showsPrec
    signum sqrt stimes succ toEnum toInteger traverse unsafeIndex unsafeRangeSize""".split()
)


class Symbol(NamedTuple):
    package: str  # Without its version and hash; empty for the program's own modules.
    module: str
    name: str  # The compiler's name, such as $wgo, $fNumInt_$c+
    suffix: str


def parse_symbol(symbol: str) -> Symbol | None:
    """Return the decoded parts of a symbol, or None if GHC did not make it."""
    match = _SYMBOL.fullmatch(symbol)
    if match is None:
        return None
    first, second, rest, suffix = match.groups()
    third = rest[1:].partition("_")[0]
    package, module, name = "", _module(first), z_decode(second)
    if module is None and third:
        package, module, name = _package(first), _module(second), z_decode(third)
    if module is None or not name:
        return None
    return Symbol(package, module, name, suffix)


@lru_cache(maxsize=4096)
def _module(encoded: str) -> str | None:
    name = z_decode(encoded)
    return name if name and _MODULE.fullmatch(name) else None


@lru_cache(maxsize=1024)
def _package(encoded: str) -> str:
    return package_name(z_decode(encoded) or encoded)


def package_name(unit: str) -> str:
    """Return a unit's name without its version and hash."""
    return _PACKAGE_VERSION.sub("", unit)


def classes_in(string_table: bytes) -> frozenset[str]:
    """Return the standard classes, and those whose dictionaries a binary's symbols name."""
    names = (z_decode(name.decode()) for name in set(_CLASS_SYMBOL.findall(string_table)))
    return STANDARD_CLASSES | {name for name in names if name}


def dictionaries_in(string_table: bytes) -> dict[str, list[str]]:
    """Return the encoded names of the instances' dictionaries, by their `module_prefix`."""
    by_module: dict[str, list[str]] = {}
    for match in _DICTIONARY_SYMBOL.finditer(string_table):
        start = string_table.rfind(b"\0", 0, match.start()) + 1
        prefix = string_table[start : match.start(1)].decode("latin-1")
        by_module.setdefault(prefix, []).append(match[1].decode())
    return by_module


def module_prefix(name: str, symbol: Symbol) -> str:
    """Return how the names of all the symbols of one symbol's module start."""
    after_package = name.index("_") + 1 if symbol.package else 0
    return name[: name.index("_", after_package) + 1]


def familiar_module(module: str) -> str:
    """Return the name under which users import a module of ghc-internal."""
    if not module.startswith("GHC.Internal."):
        return module
    rest = module.removeprefix("GHC.Internal.")
    if rest in ("Bignum.Integer", "Bignum.Natural", "Bignum.BigNat"):  # Moved there in 9.14.
        return rest.replace("Bignum", "GHC.Num")
    return rest if rest.partition(".")[0] in _BASE_ROOTS else "GHC." + rest


def instance_head(joined: str, classes: Container[str] = STANDARD_CLASSES) -> str:
    """Return `Num Int` for `NumInt`. If the class is not recognised, the words stay joined."""
    if _TRANSFORMER.fullmatch(joined):  # Not the class MonadState, and a type T.
        return "Monad " + joined.removeprefix("Monad")
    for end in range(len(joined) - 1, 0, -1):
        if joined[:end] in classes and _can_follow(joined[:end], joined[end:]):
            return f"{joined[:end]} {joined[end:]}"
    words = _CAPITALISED.findall(joined)
    return " ".join(words) if len(words) == 2 and "".join(words) == joined else joined


def _can_follow(class_name: str, types: str) -> bool:
    """Return whether some text can be the types that follow a class in an instance's name."""
    if not types[0].islower():
        return not types[0].isdigit()
    takes_several = class_name == "Generic1" or (
        class_name.startswith("Monad") and class_name not in _ONE_PARAMETER_MONADS
    )
    # Small letters are type variables, or else the rest of some longer word.
    return len(types) == 1 or (takes_several and not (types.isalpha() and types.islower()))


def binding_name(
    name: str, classes: Container[str] = STANDARD_CLASSES, siblings: Container[str] = ()
) -> str:
    """Return the source binding behind a compiler's name. `siblings` are the module's other names.

    Digits at the end are kept unless they cannot be the programmer's.
    """
    if "$" not in name:
        return _without_operator_digits(name)
    # A binding moved to the top level is prefixed with a name that refers to it, maybe many times.
    referrers, floated, last_part = name.rpartition("_$")
    name = _COMPILER_PREFIX.sub("", "$" + last_part if floated else last_part)
    if selector := _FIELD_SELECTOR.fullmatch(name):
        return selector[1] or selector[2]
    if name.startswith("$f") and len(name) > 2:
        return _instance_part(name, classes, siblings)
    if not name.startswith("$c"):
        return _without_operator_digits(name)
    referrer = _COMPILER_PREFIX.sub("", referrers[referrers.rfind("_$") + 1 :])
    if not referrer.startswith("$f"):
        return _method(name[2:])
    label = f"({instance_head(referrer[2:], classes)})"
    return label if _SUPERCLASS.match(name) else f"{label}.{_method(name[2:])}"


def _instance_part(name: str, classes: Container[str], siblings: Container[str]) -> str:
    """Name a dictionary, a numbered piece of one, or a function that is merely used by one."""
    if variable := _FLOATED_VARIABLE.search(name):
        return _without_operator_digits(name[variable.end() :])
    stem = name.rstrip(_DIGITS)
    # The compiler's pieces of the Int instance are numbered, so `Int8` may be one of them.
    is_ambiguous = stem.endswith(("Int", "Word")) and stem + "64" in siblings
    if stem in siblings and not is_ambiguous:
        name = stem
    return f"({instance_head(_without_operator_digits(name)[2:], classes)})"


def _method(name: str) -> str:
    stem = name.rstrip(_DIGITS)
    return stem if stem in _METHODS_WITHOUT_DIGITS else _without_operator_digits(name)


def _without_operator_digits(name: str) -> str:
    stem = name.rstrip(_DIGITS)
    is_operator = stem and not (stem[-1].isalnum() or stem[-1] in "_'")
    return stem if is_operator else name


def wrapper_import(symbol: str) -> str:
    """Return the `wrapper` import that a C function was made for; empty for any other."""
    match = symbol.startswith("zd") and _WRAPPER_STUB.fullmatch(z_decode(symbol) or "")
    return qualified(match[1], match[2]) if match else ""


def unit_of(symbol: str) -> str:
    """Return the package of a symbol that has one, with its version and hash."""
    return z_decode(symbol.partition("_")[0]) or ""


def qualified(module: str, binding: str) -> str:
    """Return `Module.binding`, with the module as users know it."""
    return f"{familiar_module(module)}.{binding}"


def instance_in(name: str) -> str:
    """Return `Num V` for a name such as `Main.(Num V).+`; empty if it names no instance."""
    match = _INSTANCE_IN_NAME.search(name)
    return match[1] if match else ""


def bare_name(binding: str) -> str:
    """Return the last part of a path such as `main.go` or `(Num V).+`."""
    match = _BARE.fullmatch(binding)
    return match[1] if match else binding


def aliases_of(module: str, binding: str) -> set[str]:
    """Return the shorter names that `break` takes for a binding."""
    bare = bare_name(binding)
    if binding.startswith("("):
        return {bare, qualified(module, binding.partition(").")[2])}
    return {bare} if binding == bare else {bare, binding, qualified(module, bare)}


def demangle(symbol: str, keep_compiler_names: bool = False) -> str | None:
    """Return the printable source name for a symbol, or None if GHC did not make the symbol."""
    parsed = parse_symbol(symbol)
    if parsed is None:
        return None
    if keep_compiler_names:
        package = parsed.package + ":" if parsed.package else ""
        return printable(f"{package}{parsed.module}.{parsed.name} [{parsed.suffix}]")
    is_numbered = parsed.package in _CORE_PACKAGES and not _NUMBERED_TYPE.search(parsed.name)
    siblings = (parsed.name.rstrip(_DIGITS),) if is_numbered else ()
    name = printable(qualified(parsed.module, binding_name(parsed.name, siblings=siblings)))
    return name if parsed.suffix.endswith(("info", "entry")) else f"{name} [{parsed.suffix}]"

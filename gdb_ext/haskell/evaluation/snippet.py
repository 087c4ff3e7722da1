"""Writes the module that wraps an expression, as a function of the variables that it may use.

The wrapper's own names end in `'fun`, and its lines are in a file called `<wrapper>`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

from gdb_ext.errors import BadDataError, CompilerError
from gdb_ext.haskell.evaluation.scopes import Variable
from gdb_ext.haskell.readers.module_scope import Constructor, ModuleScope

ENTRY_SUFFIX, IDENTITY_SUFFIX = b"_runzqfun_closure", b"_samezqfun_closure"
BOXES = {"Int#": "I#", "Word#": "W#", "Double#": "D#", "Float#": "F#", "Char#": "C#"}
# The wrapper's signature needs these, and no expression changes its meaning by them.
_ADDED = """AllowAmbiguousTypes ConstraintKinds DataKinds ExplicitForAll ExtendedDefaultRules
    FlexibleContexts GADTs KindSignatures ListTuplePuns PolyKinds QuantifiedConstraints RankNTypes
    ScopedTypeVariables""".split()
_REMOVED = """Cpp ImplicitPrelude QuasiQuotes TemplateHaskell TemplateHaskellQuotes
    StaticPointers""".split()
_TOKEN = re.compile(
    r"""(?x) "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.[^']*)' | \{-.*?-\} | --+(?![!#$%&*+./<=>?@\\^|~:]).*
    | (?P<qualifier>(?:[A-Z][\w']*\.)*)(?P<name>[^\W\d][\w']*\#*) | (?P<bracket>[][(){}])"""
)
_OPERATOR = re.compile(r"\.[!#$%&*+./<=>?@\\^|~:-]")  # After a module's name.
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_TYPE_VARIABLE = re.compile(r"\b([a-z]\w*)'\d+")
_BOUND_VARIABLE = re.compile(r"forall ([a-z]\w*'\d+)")
_CONSTRUCTOR = re.compile(r"\bType'\.T(\d+)")
_NOT_FOR_IMPORTS = re.compile(r"(?<=^import)(?:\s*(?:\{-# SOURCE #-\}|\(implicit\)|safe\b))+")
_WRAPPER = '{-# LINE 1 "<wrapper>" #-}'


class Purpose(Enum):
    VALUE = auto()
    HIGHER_RANK = auto()  # A function whose argument is polymorphic.
    ACTION = auto()  # An IO action, which is run for its result.
    TRANSACTION = auto()
    STATE = auto()  # An ST action.
    CONDITION = auto()
    TYPE = auto()
    DEFINITION = auto()


class Definition(NamedTuple):
    """What `hs eval let` has defined, and the variables of its frame that it uses."""

    text: str
    names: list[str]
    variables: list[Variable]
    givens: list[Variable]
    module: ModuleScope
    frame: object  # Equal for two definitions if their type variables are the same.


class Snippet(NamedTuple):
    """The function takes the dictionaries, and then the variables, each after the definitions'."""

    text: str
    extensions: tuple[str, ...]
    constructors: tuple[Constructor, ...]


def names_in(text: str) -> set[str]:
    return {token["name"] for token in _TOKEN.finditer(text) if not token["qualifier"]} - {None}


def qualifiers_in(text: str) -> set[str]:
    qualifiers = set()
    for token in _TOKEN.finditer(text):
        if token["name"] and token["name"][0].isupper() and _OPERATOR.match(text, token.end()):
            qualifiers.add(token[0])
        elif token["qualifier"]:
            qualifiers.add(token["qualifier"][:-1])
    return qualifiers


def may_use(user: Definition, name: str) -> bool:
    is_named = name in names_in(user.text) if names_in(name) else name in user.text
    return is_named and all(variable.name != name for variable in user.variables)


def module_in(declaration: str) -> list[str]:
    return re.findall(r"\b[A-Z][\w'.]*", declaration)[:1]


def is_infix(name: str, text: str) -> bool:
    return f"`{name}`" in text if names_in(name) else name in text.replace(f"({name})", "")


def has_body(text: str) -> bool:
    """Return whether the first `let` has an `in`, and so starts an expression."""
    words: Sequence[str] = re.findall(r"\b(?:let|in)\b", re.sub(r'"(?:[^"\\]|\\.)*"', "", text))
    return words.count("in") >= words.count("let")


def check_brackets(text: str) -> None:
    """A stray bracket would close one of the wrapper's."""
    expected = []
    for token in _TOKEN.finditer(text):
        bracket = token["bracket"]
        if bracket in _CLOSING:
            expected.append(_CLOSING[bracket])
        elif bracket and (not expected or expected.pop() != bracket):
            where = f"<expression>:1:{token.start() + 1}"
            raise CompilerError(f"{where}: parse error on input \u2018{bracket}\u2019")


def relevant(
    givens: Sequence[Variable], variables: Sequence[Variable], with_implicit: bool
) -> list[Variable]:
    """Return the constraints that bear on some variables.

    An implicit parameter bears on none. It has a string in it or, like HasCallStack, is a synonym.
    """
    known = {name for variable in variables for name in _free_variables(variable.exact_type)}
    chosen: dict[Variable, None] = {}
    for _ in givens:
        for given in givens:
            free = _free_variables(given.exact_type)
            is_implicit = not free or '"' in given.exact_type
            if not known.isdisjoint(free) or (with_implicit and is_implicit):
                chosen[given] = None
                known.update(free)
    return list(chosen)


def _free_variables(text: str) -> list[str]:
    bound = _BOUND_VARIABLE.findall(text)
    return [match[0] for match in _TYPE_VARIABLE.finditer(text) if match[0] not in bound]


class _Types:
    """Writes types from several frames and modules into one signature."""

    def __init__(self) -> None:
        self.constructors: dict[Constructor, int] = {}
        self.free: dict[str, None] = {}
        self._names: dict[tuple[object, str], str] = {}

    def written(self, text: str, module: ModuleScope, frame: object) -> str:
        def constructor(match: re.Match[str]) -> str:
            if int(match[1]) >= len(module.constructors):
                raise BadDataError(f"the record of {module.module} is damaged")
            original = module.constructors[int(match[1])]
            return f"Type'.T{self.constructors.setdefault(original, len(self.constructors))}"

        self.free.update((self._name(frame, token), None) for token in _free_variables(text))
        text = _TYPE_VARIABLE.sub(lambda match: self._name(frame, match[0]), text)
        return _CONSTRUCTOR.sub(constructor, text)

    def _name(self, frame: object, token: str) -> str:
        if (frame, token) not in self._names:
            stem, taken = token.partition("'")[0], self._names.values()
            candidates = (f"{stem}{number or ''}" for number in count())
            self._names[frame, token] = next(name for name in candidates if name not in taken)
        return self._names[frame, token]


def write_snippet(
    own: Definition,
    earlier: Sequence[Definition],
    imports: Sequence[str],
    purpose: Purpose,
    box: str = "",
) -> Snippet:
    """`own` is the expression. `box` is the constructor for a result that is unboxed."""
    types, module = _Types(), own.module
    constraints: list[str] = []
    parameters: list[str] = []
    # The expression's own type variables get their names first.
    for variable in own.variables:
        types.written(variable.exact_type, module, own.frame)
    for part in (*earlier, own):
        for given in part.givens:
            constraint = types.written(given.exact_type, part.module, part.frame)
            constraints.append(f"({constraint} :: Fun'.Constraint)")
        for variable in part.variables:
            boxed = variable.type[0].removesuffix("#") if variable.type[0] in BOXES else ""
            exact = f"Fun'.{boxed}" if boxed else variable.exact_type
            parameters.append(types.written(exact, part.module, part.frame))
    context = f"({', '.join(constraints)}) => " if constraints else ""
    arrows = " -> ".join([*parameters, "(forall a'fun. a'fun -> r'fun)", "r'fun"])
    extensions = {*module.extensions, *_ADDED} - {*_REMOVED}
    if earlier or purpose in (Purpose.TYPE, Purpose.DEFINITION):  # As in GHCi.
        extensions -= {"MonomorphismRestriction", "MonoLocalBinds"}
    if purpose is Purpose.HIGHER_RANK:
        extensions.add("ImpredicativeTypes")
    has_boxes = box or any(v.type[0] in BOXES for part in (*earlier, own) for v in part.variables)
    if has_boxes:
        extensions.add("MagicHash")
    is_strict = "Strict" in extensions
    captured = [f"c{n}'fun" for n in range(sum(len(part.variables) for part in earlier))]
    patterns = [_pattern(variable, is_strict) for variable in own.variables]
    lines = [
        _WRAPPER,
        "module Expression'fun (run'fun, same'fun) where {",
        *(f"{_NOT_FOR_IMPORTS.sub('', text)};" for text in (*module.imports, *imports)),
        f"import {module.module};",
        "import qualified GHC.Exts as Fun' (Constraint, Int(..), Word(..), Double(..), Float(..),"
        " Char(..));"
        if has_boxes
        else "import qualified GHC.Exts as Fun' (Constraint, Int);",
        "import qualified Data.Bool as Fun' (Bool);",
        *_IMPORTS_FOR.get(purpose, ()),
        *(f"{text};" for text in module.defaults),
        "same'fun x'fun = x'fun;",
        f"run'fun :: forall r'fun {' '.join(types.free)}. {context}{arrows};",
        f"run'fun {' '.join('~' * is_strict + name for name in captured)} =",
        *_definitions(earlier, iter(captured), is_strict),
        f" \\ {' '.join(patterns)} k'fun ->",
        *_body(own.text, purpose, box),
        "}\n",
    ]
    return Snippet("\n".join(lines), tuple(sorted(extensions)), tuple(types.constructors))


_RUNNER = "import qualified GHC.IO as Fun' (unsafeDupablePerformIO);"
_IMPORTS_FOR = {
    Purpose.ACTION: [_RUNNER],
    Purpose.STATE: [_RUNNER, "import qualified GHC.IO as Fun' (unsafeSTToIO);"],
    Purpose.TRANSACTION: [_RUNNER, "import qualified GHC.Conc as Fun' (atomically);"],
}


def _pattern(variable: Variable, is_strict: bool) -> str:
    name = variable.name if names_in(variable.name) else f"({variable.name})"
    if variable.type[0] in BOXES:
        return f"(Fun'.{BOXES[variable.type[0]]} {name})"
    return f"(~{name})" if is_strict and not variable.type[0].endswith("#") else name


def _definitions(
    earlier: Sequence[Definition], captured: Iterator[str], is_strict: bool
) -> Iterator[str]:
    """Each definition sees its own frame's variables, and nothing else does."""
    for definition in earlier:
        cases = "".join(
            f"case {next(captured)} of {{ {_pattern(variable, is_strict)} -> "
            for variable in definition.variables
        )
        yield " let {"
        for name in definition.names:
            written = name if names_in(name) else f"({name})"
            yield f" {written} = {cases}let"
            yield from _quoted(definition.text, "<definition>")
            yield f"  in {written} {'}' * len(definition.variables)};"
        yield " } in"


def _quoted(text: str, file: str = "<expression>") -> list[str]:
    return [f'{{-# LINE 1 "{file}" #-}}', text, _WRAPPER]


def _body(text: str, purpose: Purpose, box: str) -> list[str]:
    """The result is given as a function, since then it may have any representation."""
    if purpose is Purpose.DEFINITION:
        return [" let", *_quoted(text), "  in k'fun ()"]
    if purpose is Purpose.TYPE:
        return [" let { it'fun = (", *_quoted(text), " ) } in k'fun ()"]
    if purpose is Purpose.HIGHER_RANK:  # GHC takes a polytype from a variable, not from a lambda.
        given = "let { result'fun (_ :: ()) = it'fun } in k'fun result'fun"
        return [" case (", *_quoted(text), f" ) of {{ it'fun -> {given} }}"]
    before, after = {
        Purpose.VALUE: (f"Fun'.{box}" if box else "", ""),
        Purpose.ACTION: ("Fun'.unsafeDupablePerformIO", ""),
        Purpose.TRANSACTION: ("Fun'.unsafeDupablePerformIO (Fun'.atomically", ")"),
        Purpose.STATE: ("Fun'.unsafeDupablePerformIO (Fun'.unsafeSTToIO", ")"),
        Purpose.CONDITION: ("", ":: Fun'.Bool"),
    }[purpose]
    result = "of { it'fun -> k'fun (\\ _ -> it'fun) }"
    return [f" case ({before} (", *_quoted(text), f" ) {after}) {result}"]

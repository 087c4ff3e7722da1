"""Draws well-typed expressions for a frame of tests/programs/wide_scope."""

import functools
import random
import re
from collections import defaultdict
from typing import NamedTuple

from tests.expressions.generated import grammar
from tests.expressions.generated.grammar import substitute

_HOLE = re.compile(r"\{(\S[^{}|]*)(?:\|([^{}]+))?\}")
_SMALLEST = {
    substitute(container, "T", of): substitute(form, "T", of)
    for container, form in grammar.SMALLEST.items()
    for of in grammar.PLAIN
}
_OPERATORS = ["==", "/=", "<", "<=", ">", ">="]


class Expression(NamedTuple):
    frame: str
    text: str
    type: str


def _fits(text, frame):
    words = re.findall(r"\w+", text)
    return all(grammar.OWNERS.get(word, frame) == frame for word in words)


@functools.cache
def _forms_by_type(frame):
    forms = defaultdict(list)
    for types, result, lines in grammar.FORMS:
        for of in types:
            written = (substitute(line.strip(), "T", of) for line in lines.splitlines())
            forms[substitute(result, "T", of)] += (form for form in written if _fits(form, frame))
    return forms


class Writer:
    def __init__(self, frame, chance):
        self.frame = frame
        self.chance = chance
        self.variables = grammar.FRAMES[frame]

    def _type_among(self, types):
        """The types of the frame's variables are drawn more often than the others."""
        own = [of for of in self.variables.values() if of in types]
        if own and self.chance.random() < 0.6:
            return self.chance.choice(own)
        return self.chance.choice([of for of in types if _fits(of, self.frame)])

    def expression(self):
        types = self.chance.choice([grammar.PLAIN, grammar.PLAIN, grammar.COMPOUND, ["Bool"]])
        of, names = self._type_among(types), {**grammar.CONSTANTS, **self.variables}
        return Expression(self.frame, self._compound(of, names, self.chance.randint(1, 3)), of)

    def _compound(self, of, names, depth):
        form = self.chance.choice(_forms_by_type(self.frame)[of])
        form = substitute(form, "U", self._type_among(grammar.PLAIN))
        form = substitute(form, "I", self._type_among(grammar.INTEGERS))
        return self._filled(form, names, depth - 1)

    def _filled(self, form, names, depth):
        bound = f"v{depth}"
        if "$x" in form and self.chance.random() < 0.3:
            bound = self.chance.choice([name for name in self.variables if name != "low"])

        def fill(hole):
            return self._atom(hole[1], {**names, bound: hole[2]} if hole[2] else names, depth)

        return _HOLE.sub(fill, re.sub(r"\$[xv]", bound, form))

    def _atom(self, of, names, depth):
        if depth > 0 and self.chance.random() < 0.7:
            return f"({self._compound(of, names, depth)})"
        fitting = [name for name in names if names[name] == of]
        if fitting and self.chance.random() < 0.85:
            return self.chance.choice(fitting)
        if of not in grammar.LITERALS:
            return f"({self._filled(_SMALLEST[of], names, 0)})"
        literal = self.chance.choice(grammar.LITERALS[of])
        if of == "a":
            return f"({literal} `asTypeOf` low)"
        return f"({literal} :: {of})" if of in grammar.NUMBERS else literal

    def comparisons(self):
        """A condition such as `count > 3 && name == "ann"`, which may need no sandbox."""
        text = self._comparison()
        while self.chance.random() < 0.35:
            text += f" {self.chance.choice(['&&', '||'])} {self._comparison()}"
        return Expression(self.frame, text, "Bool")

    def _comparison(self):
        name = self.chance.choice([n for n, of in self.variables.items() if of in grammar.LITERALS])
        alike = [other for other, of in self.variables.items() if of == self.variables[name]]
        operand = self.chance.choice([*alike, *grammar.LITERALS[self.variables[name]]])
        return f"{name} {self.chance.choice(_OPERATORS)} {operand}"


def write(seed, count):
    """So many different expressions, of which up to a fifth are simple comparisons."""
    chance, found = random.Random(seed), {}
    while len(found) < count:
        if chance.random() < 0.2:
            frame = chance.choice([*grammar.FRAMES, *["strictly"] * 6])
            found[Writer(frame, chance).comparisons()] = None
        else:
            found[Writer(chance.choice(list(grammar.FRAMES)), chance).expression()] = None
    return list(found)

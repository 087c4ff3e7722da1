"""A copy of a package that logs its own variables at some lines, built by plain GHC."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tests.packages.building import FailureError, build, plain_ghc, run_suite, timed
from tests.packages.truth import RUNTIME_FLAGS, Span

LINES = 80
MOST_RUNS = 300
_INTEGER = re.compile(r"I[SN]?#?|[IW](8|16|32|64)?#|NS")
_PLAIN = {"True", "False", "Just", "Nothing", "Left", "Right", "LT", "EQ", "GT"}
NEWTYPES = r"(?:[A-Z][\w']* (?:\{[\w']+ = |\()?)*"


class Place(NamedTuple):
    path: str
    span: Span
    names: list


def _places(module):
    """The right-hand sides that end a line and are alone on it, and their pattern variables."""
    for line in module.boxes_on:
        boxes = module.expressions_on(line)
        if not boxes or not 0 < boxes[0].count <= MOST_RUNS:
            continue
        span = boxes[0].span
        node = module.nodes.get(span)
        if not node or len(span.lines) > 1 or boxes[-1].span.start > span.end:
            continue
        if not node.parent or "GRHS" not in node.parent.kinds or len(node.parent.children) > 1:
            continue
        names = {binding.name for binding in module.in_scope(span.start)}
        # A reference to a binding of a `let` or `where` could make that group recursive.
        names -= {binding.name for binding in module.in_scope(span.start) if binding.is_in_group}
        if names := sorted(name for name in names if re.fullmatch(r"[\w']+", name)):
            yield Place(module.path, span, names)


def _rewritten(module, places):
    lines = list(module.lines)
    for number, (_, span, names) in places.items():
        line = lines[span.start[0]]
        values = "".join(f"(Traced.Value {name} " for name in names)
        values += "Traced.End" + ")" * len(names)
        traced = f"(case Traced.at {number} {values} of () -> {module.text(span)})"
        lines[span.start[0]] = line[: span.start[1] - 1] + traced + line[span.end[1] :]
    return re.sub("^import ", "import qualified Traced; import ", "\n".join(lines[1:]), flags=re.M)


def trace(package, modules, random):
    """For each `FILE:LINE`, the variables of each of its runs, as `Traced.describe` gives them."""
    found = [place for path in sorted(modules) for place in _places(modules[path])]
    places = dict(enumerate(random.sample(found, min(LINES, len(found)))))

    def make(folder, command):
        # GHC rejects the places that have an unlifted or overloaded variable. They are left out.
        left = dict(places)
        while True:
            for path in {place.path for place in places.values()}:
                here = {number: place for number, place in left.items() if place.path == path}
                (folder / path).write_text(_rewritten(modules[path], here))
            outcome = timed(command, folder)
            if not outcome.status:
                return outcome
            rejected = [
                number
                for number, place in left.items()
                if f"{place.path}:{place.span.start[0]}:" in outcome.output
            ]
            if not rejected:
                raise FailureError(f"{folder}: the build failed\n{outcome.output[-3000:]}")
            for number in rejected:
                del left[number]

    added = {"Traced.hs": Path(__file__).with_name("Traced.hs").read_text(), "places": repr(places)}
    built = build(package, plain_ghc(package.series), "-w", added, make)
    log = built.folder / "traced.log"
    log.write_text("")
    if run_suite(package, built, True, RUNTIME_FLAGS).status:
        raise FailureError(f"{built.folder}: the traced suite fails")
    runs = defaultdict(list)
    for entry in log.read_text().splitlines():
        number, *fields = entry.split("\t")
        path, span, names = places[int(number)]
        runs[f"{path}:{span.start[0]}"].append(dict(zip(names, fields, strict=True)))
    return runs


def without_note(shown):
    """Leave out the note on a number whose type gdb cannot look into."""
    return re.sub(r" <inside a .*>$", "", shown)


def agrees(traced, shown):
    """Whether gdb's text fits a traced constructor, or None if the two cannot be compared."""
    shown = without_note(shown)
    if not traced or re.fullmatch(NEWTYPES + r"<.*>[)}]*", shown):
        return None
    package, name, *words = traced.split()
    if _INTEGER.fullmatch(name) and words and package != "main":
        number = re.fullmatch(NEWTYPES + r"(-?\d+)[)}]*", shown)
        bits = int(re.sub(r"\D", "", name) or 64)
        return bool(number) and (int(number[1]) - int(words[0])) % 2**bits == 0
    if name == "C#":
        code = int(words[0]) % 2**32
        is_literal = 32 <= code < 127 and chr(code) not in "'\\"
        return f"'{chr(code)}'" in shown if is_literal else None
    if name in ("[]", ":"):
        is_empty = re.fullmatch(NEWTYPES + r'(\[\]|"")[)}]*', shown)
        return bool(is_empty) == (name == "[]")
    if name in _PLAIN or package == "main":
        return name in shown if not name[0].isalpha() else name in _leading_words(shown)
    return None


def _leading_words(shown):
    """The constructor at the head of a value, and the newtypes around it."""
    return re.findall(r"[\w'#]+", re.match(NEWTYPES + r"[\w'#]*", shown)[0])

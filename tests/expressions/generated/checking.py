"""Compares what gdb gives for some expressions with what a plain build prints for them."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.expressions.generated.grammar import FRAMES
from tests.support.building import PLUGIN_CACHE, PROGRAMS, build, run, toolchain, with_variables
from tests.support.debugging import debug

PROGRAM = "wide_scope"
VISITS = 3  # How often the program comes to each frame.
# gdb prints these exceptions as data, and `show` has words for them.
_CONSTRUCTORS = {
    "divide by zero": "DivideByZero",
    "Ratio has zero denominator": "RatioZeroDenominator",
    "arithmetic overflow": "Overflow",
}


class Result(NamedTuple):
    command: str
    place: str
    truth: str
    printed: str

    @property
    def raises(self):
        return self.truth.startswith("raises ")

    @property
    def is_right(self):
        """`show` stops at the first exception, and gdb prints the rest of the value around it."""
        if self.raises:
            first = re.search(r"throws ([^>]*)", self.printed)
            message = self.truth.removeprefix("raises ")
            return bool(first) and _CONSTRUCTORS.get(message, message) in first[1]
        if self.command.startswith("output"):
            return self.printed == {"True": "1", "False": "0"}[self.truth]
        return _escaped(self.printed) == self.truth


def _escaped(text):
    """gdb prints a letter such as λ as it is, and `show` prints its number."""
    text = re.sub(r"(?<=[^\0-~])(?=[0-9])", r"\\&", text)
    return re.sub(r"[^\0-~]", lambda letter: f"\\{ord(letter[0])}", text)


def _truths(by_frame, series):
    """What the program prints for each expression, by frame and then by visit."""
    source = (PROGRAMS / PROGRAM / "Main.hs").read_text()
    for frame, expressions in by_frame.items():
        shown = "\n    , ".join(f"show ({expression.text})" for expression in expressions)
        source = source.replace(f'observe "{frame}" []', f'observe "{frame}"\n    [ {shown} ]')
    with tempfile.TemporaryDirectory() as temporary:
        sources = Path(temporary, f"{PROGRAM}_truth")
        sources.mkdir()
        (sources / "Main.hs").write_text(source)
        ghc = str(toolchain(f"ghc-{series}"))
        built = build(sources, [ghc, "-v0", "-w", "-O0", "Main.hs", "-o", "main"])
    lines = [line.partition(" ") for line in run([built.binary]).splitlines()]
    return {frame: iter([text for of, _, text in lines if of == frame]) for frame in by_frame}


def _commands_for(expression, is_its_turn):
    """An expression is evaluated at one visit. As a condition, it is tested at all of them."""
    if is_its_turn:
        yield f"hs eval {expression.text}"
    if expression.type == "Bool":
        quoted = expression.text.replace("\\", "\\\\").replace('"', '\\"')
        yield f'output $hs_if("{quoted}")'


def results(expressions, series, flags="-O0", **options):
    by_frame = {frame: [one for one in expressions if one.frame == frame] for frame in FRAMES}
    truths, built = _truths(by_frame, series), with_variables(PROGRAM, series, flags)
    commands = ["set print elements unlimited", "set print max-depth unlimited"]
    commands += (f"break {built.at(mark)}" for mark in ("lazily", "strictly", "overloaded"))
    commands += [f"break {built.at('callee')}", "tbreak Main.main", "run", "hs eval ()"]
    asked = {}
    for visit in range(VISITS):
        for frame, own in by_frame.items():
            commands += ["continue", "up"] if frame == "caller" else ["continue"]
            for number, expression in enumerate(own):
                truth = next(truths[frame])
                for command in _commands_for(expression, number % VISITS == visit):
                    asked[len(commands)] = command, f"{frame}, visit {visit}", truth
                    commands.append(command)
    outputs = debug(built, *commands, XDG_CACHE_HOME=PLUGIN_CACHE, **options)
    return [Result(*question, outputs[index]) for index, question in asked.items()]

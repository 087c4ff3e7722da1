"""Has `hs eval` take each variable at random lines of a package, and judges its answers."""

import json
import random
import re
import shlex

from tests.packages import truth
from tests.packages.building import FailureError, build, probing_ghc
from tests.packages.sampling import lines_by_runs
from tests.support.building import PLUGIN_CACHE, ROOT
from tests.support.debugging import debug

STOPS = 40
LATEST_HIT = 20
USABLE = "an expression can use a variable"
SAME = "`hs eval` prints what `hs force` does"
TOP_LEVEL = "an expression can use a top-level name"
# The expression was compiled and run, and this is what came of it.
_OWN_FAILURE = re.compile(r"error: The expression (throws|would|needs more than|needs state)")
_NO_VALUE = re.compile(r"<(optimized out|collected|unavailable|error|unreadable).*")


def _plan(package, seed):
    modules, chance = truth.modules_of(package), random.Random(f"{seed} {package.name}")
    ran, _ = lines_by_runs(modules)
    drawn = chance.sample(list(ran), min(STOPS, len(ran)))
    return {
        "arguments": shlex.join([*package.command_line(True), "+RTS", truth.RUNTIME_FLAGS]),
        "stops": {place: chance.randrange(min(ran[place], LATEST_HIT)) for place in drawn},
        "names": {path: _top_level_names(module) for path, module in modules.items()},
    }


def _top_level_names(module):
    """The module's own functions and constants, whether or not it exports them."""

    def is_method(binding):
        around = module.nodes[binding.place].ancestors()
        return any(node.kinds & {"ClsInstD", "ClassDecl"} for node in around)

    own = (binding for binding in module.bindings if binding.definition and not binding.scopes)
    return sorted({binding.name for binding in own if not is_method(binding)})


def _observe(package, seed, is_judged_again):
    folder = build(package, probing_ghc(package.series)).folder
    observed = folder / f"expressions-{seed}.json"
    if not is_judged_again:
        observed.unlink(missing_ok=True)
        (folder / "expressions-plan.json").write_text(json.dumps(_plan(package, seed)))
        commands = [
            f"cd {folder}",
            f"source {ROOT}/tests/drivers/sampling.py",
            f"source {ROOT}/tests/drivers/evaluating.py",
            f"python evaluate_at_stops({observed.name!r})",
        ]
        try:
            said = debug(folder / "main", *commands, timeout=900, XDG_CACHE_HOME=PLUGIN_CACHE)[-1]
        except AssertionError as error:
            raise FailureError(f"{folder}: {error}") from None
        if not observed.exists():
            raise FailureError(f"{folder}: gdb did not finish\n{said[-2000:]}")
    return json.loads(observed.read_text())


def _is_overloaded(answers):
    return "=>" in answers["type"] and not answers["type"].startswith("error")


def _usability(answers):
    """An overloaded name has no value until a type is chosen for it, as in GHCi."""
    value = answers["value"]
    if not value.startswith("error") or _OWN_FAILURE.match(value):
        return "yes"
    if "under evaluation" in value:
        return "under evaluation"
    return "overloaded" if _is_overloaded(answers) and "mbiguous" in value else "no"


def _likeness(answers):
    evaluated, forced = (answers[key].partition("\n")[0] for key in ("value", "forced"))
    if evaluated in (forced, forced.rstrip("#")):  # An unboxed result is printed in its box.
        return "yes"
    if answers["type"].startswith(("IO ", "STM ", "ST ")):
        return "an action, which it runs"
    if failure := _OWN_FAILURE.match(evaluated):
        return "yes" if f"<thunk that {failure[1]}" in forced else "no"
    return "given its dictionaries" if _is_overloaded(answers) else "no"


def judgements(package, seed, is_judged_again=False):
    """Yield each question, with its answer and what gdb printed."""
    for frame in _observe(package, seed, is_judged_again):
        for name, answers in frame["variables"].items():
            if _NO_VALUE.fullmatch(answers["listed"]):
                continue
            detail = f"{name} at {frame['place']}: {answers}"
            yield USABLE, _usability(answers), detail
            if _usability(answers) == "yes":
                yield SAME, _likeness(answers), detail
        for name, answers in frame["top_level"].items():
            yield TOP_LEVEL, _usability(answers), f"{name} at {frame['place']}: {answers}"

"""Draws lines of a package at random, and has gdb stop at them."""

import json
import random
import shlex

from tests.packages import nexts, tracing, truth
from tests.packages.building import FailureError, build, probing_ghc
from tests.packages.judge import MOST_HITS, Judge
from tests.support.building import ROOT
from tests.support.debugging import debug

LINES = 150
UNRUN_LINES = 40
NEXTS = 60
STEPPED_LINES = 3
LATEST_HIT = 50


def _has_let_body(module, line):
    """Whether the body of a `let` starts on a line. hpc has no count for that."""
    lets = (node for node in module.nodes.values() if "HsLet" in node.kinds and node.children)
    return any(node.children[-1].span.start[0] == line for node in lets)


def lines_by_runs(modules):
    """How often each line's expressions ran at most, and the lines on which nothing ran."""
    ran, unrun = {}, []
    for path, module in sorted(modules.items()):
        for line, boxes in module.boxes_on.items():
            if module.is_derived(boxes[0].span):
                continue
            if counts := [box.count for box in module.expressions_on(line) if box.count]:
                ran[f"{path}:{line}"] = min(counts)
            elif not any(box.count for box in boxes) and not _has_let_body(module, line):
                unrun.append(f"{path}:{line}")
    return ran, unrun


def _plan(package, modules, traced, chance):
    def draw(places, count):
        return chance.sample(list(places), min(count, len(places)))

    def at_random_hits(places):
        return {place: chance.randrange(min(ran.get(place, 1), LATEST_HIT)) for place in places}

    ran, unrun = lines_by_runs(modules)
    drawn = draw(ran, LINES)
    return {
        "arguments": shlex.join([*package.command_line(True), "+RTS", truth.RUNTIME_FLAGS]),
        "most_hits": MOST_HITS,
        "counted": drawn + draw(unrun, UNRUN_LINES),
        "stacks": at_random_hits(drawn),
        "traced": {place: len(runs) for place, runs in traced.items()},
        "nexts": at_random_hits(draw(nexts.starting_lines(modules), NEXTS)),
        "steps": drawn[:STEPPED_LINES],
    }


def run_plan(folder, plan, function, observed):
    """Have a function of tests/drivers/sampling.py write what it sees to a file."""
    observed.unlink(missing_ok=True)
    (folder / "plan.json").write_text(json.dumps(plan))
    commands = [
        f"cd {folder}",
        f"source {ROOT}/tests/drivers/sampling.py",
        f"python {function}({observed.name!r})",
    ]
    try:
        said = debug(folder / "main", *commands, timeout=900)[-1]
    except AssertionError as error:
        raise FailureError(f"{folder}: {error}") from None
    if not observed.exists():
        raise FailureError(f"{folder}: gdb did not finish\n{said[-2000:]}")


def sample(package, seed, is_judged_again=False):
    """The verdict on one package. What gdb printed stays in the build's folder."""
    modules = truth.modules_of(package)
    traced = tracing.trace(package, modules, random.Random(f"{seed} {package.name} traced"))
    plan = _plan(package, modules, traced, random.Random(f"{seed} {package.name}"))
    folder = build(package, probing_ghc(package.series)).folder
    observed = folder / f"observed-{seed}.json"
    if not is_judged_again:
        run_plan(folder, plan, "observe", observed)
    judge = Judge(modules, folder)
    judge.judge(json.loads(observed.read_text()), traced)
    return judge

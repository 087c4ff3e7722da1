"""Takes real steps at random lines, and checks that `hs back` goes over the same ground."""

import json
import random
import re
import shlex

from tests.packages import truth
from tests.packages.building import build, probing_ghc
from tests.packages.sampling import LATEST_HIT, lines_by_runs, run_plan

PLACES = 30
STEPS = 10
LINE, FRAMES, VALUE = "a step back is at the step's place", "its frames", "its variables"
HISTORY, REACH = "hs history is printed", "steps in the record"
EARLIEST = "variables where a full record begins"
_SOURCE_FRAME = re.compile(r" at \S+\.(?:l?hs|hsc|x|y):")
_HOLE = re.compile(r"<thunk|<collected>|\.\.\.")


def walks(package, seed, is_judged_again):
    """What gdb printed on each walk. It stays in the build's folder."""
    folder = build(package, probing_ghc(package.series)).folder
    observed = folder / f"retraced-{seed}.json"
    if not is_judged_again:
        chance = random.Random(f"{seed} {package.name} retraced")
        ran, _ = lines_by_runs(truth.modules_of(package))
        drawn = chance.sample(list(ran), min(PLACES, len(ran)))
        plan = {
            "arguments": shlex.join([*package.command_line(True), "+RTS", truth.RUNTIME_FLAGS]),
            "places": {place: chance.randrange(min(ran[place], LATEST_HIT)) for place in drawn},
            "steps": STEPS,
        }
        run_plan(folder, plan, "retrace_steps", observed)
    return json.loads(observed.read_text())


def _words_before_hole(text):
    """The names and numbers before the first part that is left out. Lists have two notations."""
    start = re.split(rf"{_HOLE.pattern}|['\"]", text)[0]
    return re.findall(r"[\w.]+", start)


def compare_values(then, now):
    """Compare what a variable showed at a stop with what it shows of that stop afterwards."""
    if then == now:
        return "the same"
    if now is None:
        return "no"
    if "<collected>" in now:
        return "collected"
    if "present contents>" in now:
        return "mutable"
    pairs = zip(_words_before_hole(then), _words_before_hole(now), strict=False)
    if _HOLE.search(then) and all(earlier == later for earlier, later in pairs):
        return "more evaluated"
    return "no"


def _probed_frames(frames, past_frames):
    """The frames with a source line. The past has no others, so it joins what they parted."""
    kept, is_parted = [], False
    for frame in frames:
        if not _SOURCE_FRAME.search(frame[0]):
            is_parted = True
            continue
        is_same_function = (
            kept and kept[-1][0].partition(" at ")[0] == frame[0].partition(" at ")[0]
        )
        is_shown = [text for text, _ in past_frames[len(kept) :][:1]] == [frame[0]]
        if is_shown or not (is_parted and is_same_function):
            kept.append(frame)
        is_parted = False
    return kept


def _judge_moment(then, now):
    then = _probed_frames(then, now)
    for (text, variables), (past_text, past_variables) in zip(then, now, strict=False):
        # The end of a stack's chunk can part two marks, and the stack then shows no tail call.
        if past_text not in (text, f"{text} [tail call]"):
            yield FRAMES, "no", f"{past_text}, not {text}, under {then[0][0]}"
            return
        if variables is not None and past_variables is not None:
            past = dict(past_variables)
            for name, value in dict(variables).items():
                detail = f"{text}: {name} = {past.get(name)}, not {value}"
                yield VALUE, compare_values(value, past.get(name)), detail
    yield FRAMES, "fewer" if len(now) < len(then) else "the same", then[0][0]


def judgements(package, seed, is_judged_again=False):
    """Yield a question, its answer and the evidence."""
    for walk in walks(package, seed, is_judged_again):
        history = walk["history"]
        is_printed = history.startswith("Haskell thread") and "<unreadable" not in history
        yield HISTORY, "yes" if is_printed else "no", f"{walk['place']}: {history[:200]}"
        if reach := re.search(r"begins ([\d,]+) steps back", history):
            yield REACH, int(reach[1].replace(",", "")), ""
            for _, variables in walk["earliest"]:
                for _, value in variables or ():
                    yield EARLIEST, "collected" if "<collected>" in value else "shown", ""
        for (_, then), (said, now) in zip(walk["forwards"][-2::-1], walk["backwards"], strict=True):
            if "goes back no further" in said:  # Other threads have used up the record.
                yield LINE, "before the record", walk["place"]
                break
            if then[0][0] != now[0][0]:
                yield (
                    LINE,
                    "no",
                    f"from {walk['place']}: {now[0][0]}, not {then[0][0]}; {said[:40]}",
                )
                break  # The rest is out of step.
            yield LINE, "yes", ""
            yield from _judge_moment(then, now)

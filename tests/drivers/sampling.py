"""Sourced into gdb: stops a package's suite at given lines, and records what the commands print."""

import json
import re
import time
from pathlib import Path

import gdb

DEPTH = 20  # The frames of each stack whose variables are read.
RESTARTS = 3
TRACED_STOPS = 12
FRAMES_WITH_VARIABLES = 3


def say(command):
    try:
        return gdb.execute(command, to_string=True)
    except gdb.error as error:
        return f"error: {error}"


def set_breakpoints(skips):
    """Break at each `FILE:LINE` after so many hits, and give the places by breakpoint."""
    places = {}
    for place, skip in skips.items():
        before = len(gdb.breakpoints())
        say(f"break {place}")
        if len(gdb.breakpoints()) > before:
            point = gdb.breakpoints()[-1]
            point.ignore_count = skip
            places[point] = place
    return places


def stops(plan, places):
    """Run the program, and yield each breakpoint of `places` at which it stops."""
    hit = []

    def on_stop(event):
        hit[:] = getattr(event, "breakpoints", ())

    gdb.events.stop.connect(on_stop)
    say(f"run {plan['arguments']} > printed 2>&1")
    while gdb.selected_inferior().pid:
        for point in dict.fromkeys(hit):
            # The caller may have run the program on, which changes `hit`.
            if point in places and point in hit:
                yield point
        hit.clear()
        if (said := say("continue")).startswith("error") and gdb.selected_inferior().pid:
            raise RuntimeError(said)
    gdb.events.stop.disconnect(on_stop)


def variables():
    listed = say("info args") + say("info locals")
    return re.findall(r"^(\S+) = (.*)", listed, re.M)


def count_hits(plan):
    places = set_breakpoints(dict.fromkeys(plan["counted"], plan["most_hits"]))
    listing = {place: say(f"info breakpoints {point.number}") for point, place in places.items()}
    for point in stops(plan, places):
        point.enabled = False
    return {place: [point.hit_count, listing[place]] for point, place in places.items()}


def read_stacks(plan):
    places, found = set_breakpoints(plan["stacks"]), []
    for point in stops(plan, places):
        point.enabled = False
        stack = {"place": places[point], "spans": say(f"hs bt {DEPTH}"), "frames": []}
        stack["outermost"] = say("hs bt -6")
        for entry in re.findall(r"^#\d.*", say(f"bt -frame-arguments none {DEPTH}"), re.M):
            say(f"frame {len(stack['frames'])}")
            stack["frames"].append([entry, variables() if " at " in entry else []])
        found.append(stack)
    return found


def read_traced(plan):
    """The number of hits at each place, and the variables at the first few."""
    places = set_breakpoints(dict.fromkeys(plan["traced"], 0))
    found = {place: [] for place in plan["traced"]}
    for point in stops(plan, places):
        place = places[point]
        if point.hit_count > plan["traced"][place]:
            point.enabled = False
            continue
        found[place].append(variables())
        if point.hit_count == TRACED_STOPS:
            point.ignore_count = plan["traced"][place] - TRACED_STOPS
    return {place: [point.hit_count, found[place]] for point, place in places.items()}


def take_nexts(plan):
    """One `next` from each place. Those that one of them passes over wait for another run."""
    waiting, found = dict(plan["nexts"]), []
    for _ in range(RESTARTS):
        say("delete")
        places = set_breakpoints(waiting)
        for point in stops(plan, places):
            if places[point] not in waiting or not gdb.selected_inferior().pid:
                continue
            del waiting[places[point]]
            before = say("hs bt 200")
            say("disable")
            said = say("next")
            found.append([places[point], before, said, say("hs bt 3")])
            for other, place in places.items():
                other.enabled = place in waiting
        if not waiting:
            break
    return found


def time_steps(plan):
    """The seconds that each `step` takes, on the clock and of gdb's CPU time."""
    seconds = []
    for point in stops(plan, set_breakpoints(dict.fromkeys(plan["steps"], 0))):
        point.enabled = False
        for _ in range(20):
            if gdb.selected_inferior().pid:
                clock, cpu = time.perf_counter(), time.process_time()
                say("step")
                seconds.append([time.perf_counter() - clock, time.process_time() - cpu])
    return seconds


def moment():
    """The frames of a stop or of a moment in the past, and the variables of the first few."""
    frames = re.findall(r"^#(\d+) +(.*)", say(f"hs bt {DEPTH}"), re.M)
    # A repeat is folded, so the levels jump there.
    first, listed = int(frames[0][0]), []
    frames = [frame for level, frame in enumerate(frames, first) if int(frame[0]) == level]
    for level, text in frames[:FRAMES_WITH_VARIABLES]:
        say(f"frame {level}")
        listed.append([text, variables()])
    say(f"frame {first}")
    return listed + [[text, None] for _, text in frames[FRAMES_WITH_VARIABLES:]]


def walk(steps, points):
    """Take some steps, and go back over them. Returns None if anything else stops them."""
    forwards = []
    waiting = [point for point in points if point.enabled]
    for _ in range(steps):
        due = {point: point.hit_count + point.ignore_count for point in waiting}
        said = say("step")
        if not gdb.selected_inferior().pid or any(point.hit_count > due[point] for point in due):
            return None
        if "stopped in the next one to run" in said:  # That thread has another history.
            forwards.clear()
        forwards.append([said, moment()])
    found = {"forwards": forwards, "history": say("hs history")}
    found["backwards"] = [[say("hs back"), moment()] for _ in forwards[1:]]
    say("hs back 1000000")
    found["earliest"] = moment()
    say("hs forward -now")
    return found


def retrace_steps(output):
    plan = json.loads(Path("plan.json").read_text())
    for setting in ("print elements 40", "breakpoint always-inserted on"):
        gdb.execute(f"set {setting}")
    places, found = set_breakpoints(plan["places"]), []
    for point in stops(plan, places):
        point.enabled = False
        if walked := walk(plan["steps"], places):
            found.append({"place": places[point], **walked})
    Path(output).write_text(json.dumps(found))


def observe(output):
    plan = json.loads(Path("plan.json").read_text())
    for setting in ("print elements 40", "startup-with-shell on", "breakpoint pending off"):
        gdb.execute(f"set {setting}")
    # Otherwise gdb takes out hundreds of breakpoints at each stop, and puts them back.
    gdb.execute("set breakpoint always-inserted on")
    found = {}
    for task in (count_hits, read_stacks, read_traced, take_nexts, time_steps):
        if task is time_steps:
            gdb.execute("set breakpoint always-inserted off")
        found[task.__name__] = task(plan)
        say("delete")
    Path(output).write_text(json.dumps(found))

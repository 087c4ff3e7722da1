"""Sourced into gdb after sampling.py: evaluates the variables of a package at given lines."""

import json
import random
import re
from pathlib import Path

import gdb

from __main__ import DEPTH, say, set_breakpoints, stops, variables


def evaluate(name):
    expression = name if re.match(r"[^\W\d]", name) else f"({name})"
    # The type is asked for first, and so takes any notice that the evaluator is being built.
    return {"type": say(f"hs eval -type {expression}"), "value": say(f"hs eval {expression}")}


def evaluate_frame(number, top_level_names, chance):
    """What each variable of a frame gives, and one top-level name of its module."""
    say(f"frame {number}")
    listed = variables()
    found = {"variables": {}, "top_level": {}}
    for name, shown in listed:
        if name not in found["variables"]:  # The later ones are shadowed.
            found["variables"][name] = {"listed": shown, "forced": say(f"hs force {name}")}
            found["variables"][name].update(evaluate(name))
    if names := [name for name in top_level_names if name not in dict(listed)]:
        name = chance.choice(names)
        found["top_level"][name] = evaluate(name)
    return found


def evaluate_at_stops(output):
    plan = json.loads(Path("expressions-plan.json").read_text())
    settings = ("print elements 20", "startup-with-shell on", "breakpoint always-inserted on")
    for setting in (*settings, "breakpoint pending off", "hs force-memory 256"):
        gdb.execute(f"set {setting}")
    places, found = set_breakpoints(plan["stops"]), []
    for point in stops(plan, places):
        point.enabled = False
        chance = random.Random(places[point])
        backtrace = say(f"bt -frame-arguments none {DEPTH}")
        entries = re.findall(r"^#(\d+) .* at (?:\./)?(\S+):(\d+)$", backtrace, re.M)
        own = [entry for entry in entries if entry[1] in plan["names"]]
        for number, path, line in own[:1] + chance.sample(own[1:], min(len(own[1:]), 1)):
            frame = evaluate_frame(number, plan["names"][path], chance)
            found.append({"place": f"{path}:{line}, #{number} from {places[point]}", **frame})
    Path(output).write_text(json.dumps(found, indent=1))

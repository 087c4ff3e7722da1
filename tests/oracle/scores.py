"""How much each program's run got right. Showing nothing would be a way to show nothing wrong."""

import json
from pathlib import Path

RECORDED = Path(__file__).with_name("scores.json")
# A compiler's point release, or another gdb, may move a count a little.
_TOLERANCE = 0.02
# Each score is a count of chances, less the counts of those that were missed.
_SCORES = {
    "stops": ("stops",),
    "callers": ("waiting callers", "missing caller"),
    "lines": ("frames", "only the head's line"),
    "calls": ("calls", "missed call"),
    "statements": ("statements", "skipped statement"),
    "finishes": ("finishes", "refused finish", "inferred finish elsewhere"),
    "results": ("finishes", "refused finish", "unknown result"),
    "values": ("values", "unknown value", "unchecked value"),
    "exceptions": ("exceptions", "unknown exception"),
    "variables": ("used on the line", "used on the line, lost"),
}


def scores_of(counts):
    found = {
        name: counts[chances] - sum(counts[kind] for kind in missed)
        for name, (chances, *missed) in _SCORES.items()
    }
    return {name: score for name, score in found.items() if score}


def drops(run, counts):
    """The scores of a run that are below those on record. A run with no record has none."""
    scores = scores_of(counts)
    return [
        f"{name} fell from {recorded} to {scores.get(name, 0)}"
        for name, recorded in json.loads(RECORDED.read_text()).get(run, {}).items()
        if scores.get(name, 0) < recorded - int(recorded * _TOLERANCE)
    ]


def is_recorded(run):
    return run in json.loads(RECORDED.read_text())


def record(counts_by_run):
    runs = json.loads(RECORDED.read_text())
    runs |= {run: scores_of(counts) for run, counts in counts_by_run.items()}
    lines = (f"  {json.dumps(run)}: {json.dumps(runs[run])}" for run in sorted(runs))
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")

"""Loads tests/drivers/stopping.py into gdb, and reads the backtraces that it prints."""

import json

from tests.support.building import ROOT

DRIVER = f"source {ROOT / 'tests/drivers/stopping.py'}"


def traces(output):
    return [json.loads(line[6:]) for line in output.splitlines() if line.startswith("trace ")]

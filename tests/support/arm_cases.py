"""Says which of x86-64's tests also run under `--processor aarch64`."""

from tests.support.arm import SERIES


def applies_on_arm(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    return given.get("series", SERIES[0]) in SERIES

import os

import pytest

from tests.support import thinning
from tests.support.arm_cases import applies_on_arm

_CASES = {
    "all": list,
    "spread": thinning.spread,
    "one-build": thinning.one_build,
    "sample": thinning.sample,
}


def pytest_addoption(parser):
    parser.addoption("--cases", choices=_CASES, default="all", help="which cases of each test")
    parser.addoption("--processor", choices=["aarch64"], help="build for it, and emulate it")


def pytest_configure(config):
    if processor := config.getoption("processor"):
        os.environ["TESTED_PROCESSOR"] = processor


def pytest_collection_modifyitems(config, items):
    if config.getoption("processor"):
        items[:] = filter(applies_on_arm, items)
    items[:] = _CASES[config.getoption("cases")](items)


@pytest.fixture(autouse=True)
def gdb_only_if_marked(request, monkeypatch):
    """A test that ran gdb without the marker would be left out of the run under the newest gdb."""
    if request.node.get_closest_marker("gdb") is None:
        monkeypatch.setenv("GDB", "/this test needs pytest.mark.gdb")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache for code that runs in the test's own process. Returns its folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "fun-gdb"

"""alex, from Debian's source package, stopped at arbitrary instructions."""

import re

import pytest

from tests.support.alex import WAYS, build_alex
from tests.support.debugging import debug
from tests.support.tracing import DRIVER, traces

pytestmark = pytest.mark.gdb


@pytest.mark.parametrize(("series", "flags"), WAYS)
def test_alex_unwinds_from_anywhere(series, flags, tmp_path):
    alex = build_alex(series, flags)
    *_, output = debug(
        alex,
        f"cd {alex.folder}",
        f"set args examples/haskell.x -o {tmp_path}/out.hs",
        DRIVER,
        "python stop_anywhere(300, 'Main.main', 'hs_exit_')",
    )
    seen, modules_of_alex = traces(output), {each.stem for each in (alex.folder / "src").rglob("*")}
    assert len(seen) >= 300, output[-2000:]
    for trace in seen:
        assert "??" not in trace, trace
        assert trace[-1] == "main", trace
    # For a few instructions, the runtime is rewriting the stack of a thread that it has paused.
    unreadable = [each for each in seen if "<unreadable Haskell frames>" in each]
    assert len(unreadable) <= 3
    assert all("paused for a collection" in " ".join(each) for each in unreadable), unreadable
    seen = [each for each in seen if each not in unreadable]
    # Once `main` has returned, there is no frame of the program's to show.
    ending = re.compile("^scheduleWaitThread|TopHandler|hs_exit|shutdownHaskell|exitScheduler")
    for trace in (each for each in seen if not ending.search(" ".join(each))):
        assert any(name.partition(".")[0] in modules_of_alex for name in trace), " ".join(trace)
        if "GarbageCollect" in trace:
            assert any("paused for a collection" in name for name in trace), " ".join(trace)
    modules = {name.partition(".")[0] for trace in seen for name in trace}
    assert len(modules & {"Main", "DFA", "DFAMin", "NFA", "Output", "Scan", "CharSet"}) >= 3

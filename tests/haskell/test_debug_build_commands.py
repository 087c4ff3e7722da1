"""gdb's own commands on a debug build: in callers, in other threads, on cores and in editors."""

import re

import pytest

from tests.support.building import build, fun_ghc, run, toolchain, with_variables
from tests.support.debugging import debug, frames, inspect, session
from tests.support.editors import dap, mi
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb

RUN = "run >/dev/null"
SECOND_FEE = ("break fee", "ignore 1 1", RUN)
IN_CALLER = {
    "output crate.weight + copies": "22",
    "output crate.size": "Size {width = 5, depth = 6}",
    "whatis crate": "type = Crate",
    "whatis crate.size.width": "type = Int",
    "whatis charge": "type = Int",
    "complete print crate.size.w": "print crate.size.width",
    "complete print crat": "print crate",
}
IN_THREAD = {
    "output kept.weight * kept.size.depth": "320",
    "whatis gate": "type = MVar ()",
    "complete print kept.we": "print kept.weight",
    "hs force kept.owner": '"bob"',
}


def depot(series="9.6"):
    return with_variables("depot", series, "-O0 -threaded")


@every_ghc
def test_a_caller_and_another_thread_live_and_on_a_core(series, tmp_path):
    built, core = depot(series), tmp_path / "core"
    *_, listed, _ = debug(built, *SECOND_FEE, "hs threads", f"gcore {core}")
    thread = re.search(r"(\d+).*: waiting to read MVar", listed)[1]
    in_caller = ["frame function ship", *IN_CALLER]
    in_thread = [f"hs thread {thread}", "frame function guardCrate", *IN_THREAD]
    for target, start in ((built, SECOND_FEE), ([built.binary, core], ())):
        outputs = debug(target, *start, *in_caller, *in_thread)
        answers = dict(zip([*start, *in_caller, *in_thread], outputs, strict=True))
        expected = IN_CALLER | IN_THREAD
        assert {command: answers[command] for command in expected} == expected
    core.unlink()


def test_a_frame_is_found_by_its_name_without_the_note():
    built = depot()
    names = ["rate", "Main.rate", "Main.rate [tail call]", "ship.charge", "Main.ship.charge"]
    outputs = debug(built, *SECOND_FEE, *(f"frame function {name}" for name in names))
    assert [frames(output)[0] for output in outputs[3:]] == [
        *[("Main.rate [tail call]", built.at("rate"))] * 3,
        *[("Main.ship.charge [thunk]", built.at("charge"))] * 2,
    ]


def test_display_dprintf_and_conditions_read_fields():
    built = depot()
    *_, first, _, stepped, _, _, in_caller = debug(
        built,
        f'dprintf {built.at("rate")},"log %d %s\\n", priced.weight, priced.size',
        *(f"break {built.at('ship')} if crate.weight == 20", RUN),
        *("display crate.weight + copies", "next", "tbreak fee", "continue"),
        "frame function ship",
    )
    assert re.findall(r"log .*", first) == ["log 10 Size {width = 5, depth = 6}"]
    assert "copies=2" in first
    assert "log 20 " in stepped and stepped.endswith("1: crate.weight + copies = 22")
    assert "copies=3" in in_caller


def test_no_advice_for_a_collected_value_is_to_force_it():
    built = depot()
    outputs = debug(
        built,
        *(f"break {built.at('forgotten')} if never < 0", RUN, "print never + 1", "print 1"),
        *("print $hs_is(never, 3)", "set $kept = never", "output unused.size.width"),
    )
    _, stop, _, _, compared, copied, field = outputs
    assert "(numbers=<collected>, never=<collected>, unused=<collected>)" in stop
    assert stop.endswith("the condition cannot read never, which is <collected>")
    assert compared == "$hs_is cannot tell, as the value is <collected>"
    assert copied.endswith("$kept is void, as the program no longer has that number")
    assert field == "<collected>"
    assert not re.search("force|thunk", "\n".join(outputs))


def test_an_unused_function_is_dropped_only_beside_an_unused_foreign_import():
    assert "fun-gdb" not in debug(depot(), "break refund")[0]
    unused, used = debug(with_variables("probed_foreign"), "break neverUsed", "break Main.main")
    assert unused.endswith("can never fire: nothing uses the function, so GHC dropped it")
    assert "fun-gdb" not in used


def test_the_doctor_knows_a_debug_build():
    report = inspect("doctor", depot().binary).stdout
    assert "a debug build, with probes in 1 Haskell module; " in report
    assert "source spans: exact" in report and not re.search(r"`(ghc )?-g", report)
    assert session(depot(), "echo").start == ""


def test_probes_without_their_runtime_are_reported_on_load(tmp_path):
    compiled = build("depot", [*fun_ghc("9.6"), "-v0", "-c", "Main.hs"])
    run([toolchain("ghc-9.6"), "-v0", compiled.folder / "Main.o", "-o", tmp_path / "main"])
    start, (_, ended) = session(tmp_path / "main", "break fee", RUN)
    assert start == (
        "fun-gdb: main: a debug build, with probes in 1 Haskell module, but linked without their "
        "runtime, so breakpoints in them never stop; link with `fun-ghc`, and without `-dynamic`"
    )
    assert "exited normally" in ended


def test_a_caller_under_mi():
    with mi(depot()) as client:
        client.ask("-break-insert -i 1 fee")
        client.resume("-exec-run")
        stack = client.ask("-stack-list-frames")["stack"]
        assert stack[1]["func"] == "Main.rate [tail call]"
        level = next(frame["level"] for frame in stack if frame["func"] == "Main.ship")
        where = f"--thread 1 --frame {level}"
        listed = client.ask(f"-stack-list-variables {where} --simple-values")["variables"]
        types = {variable["name"]: variable["type"] for variable in listed}
        assert types == {"crate": "Crate", "copies": "Int", "charge": "Int"}
        assert client.ask(f"-data-evaluate-expression {where} crate.weight")["value"] == "20"
        client.ask(f"-var-create {where} size * crate.size")
        children = client.ask("-var-list-children --all-values size")["children"]
        assert {child["exp"]: child["value"] for child in children} == {"width": "5", "depth": "6"}


def test_a_caller_and_another_thread_under_dap():
    built = depot()
    with dap() as client:

        def evaluate(thread, function, expression):
            stack = client.ask("stackTrace", threadId=thread)["stackFrames"]
            frame = next(frame["id"] for frame in stack if frame["name"] == function)
            answer = client.ask("evaluate", expression=expression, frameId=frame, context="watch")
            return answer["result"]

        client.tell("launch", program=str(built.binary))
        places = [{"line": built.line("rate"), "condition": "priced.weight == 20"}]
        source = {"path": str(built.folder / "Main.hs")}
        client.ask("setBreakpoints", source=source, breakpoints=places)
        stopped = client.resume("configurationDone")["threadId"]
        threads = client.ask("threads")["threads"]
        (guard,) = (thread["id"] for thread in threads if '"guard"' in thread["name"])
        assert evaluate(stopped, "Main.ship", "crate.weight + copies") == "22"
        assert evaluate(guard, "Main.guardCrate", "kept.size.depth") == "8"
        assert evaluate(stopped, "Main.ship.charge [thunk]", "copies") == "2"

"""What an editor sees, over GDB/MI and over the Debug Adapter Protocol."""

import shutil

import pytest

from tests.support.building import PROGRAMS, Built, ghc_command, haskell, run
from tests.support.editors import dap, mi

pytestmark = pytest.mark.gdb

MODES = pytest.mark.parametrize("mode", ["-gdb-set mi-async off", "-gdb-set mi-async on"])
STACK = [("Main.checkout", "checkout"), ("Main.serve", "serve-call"), ("Main.main", "main-call")]


@pytest.fixture(scope="module")
def shop():
    return haskell("shop")


def start(client, location):
    client.ask(f"-break-insert -t {location}")
    return client.resume("-exec-run")


def place(built, stop):
    frame = stop["frame"]
    assert frame["fullname"] == str(built.folder / frame["file"])
    return frame["func"], built.mark_of(f"{frame['file']}:{frame['line']}")


@pytest.mark.parametrize("filters", [[], ["-enable-frame-filters"]])
def test_mi_frames_have_names_levels_and_full_paths(shop, filters):
    with mi(shop, *filters) as client:
        assert place(shop, start(client, "Main.checkout")) == STACK[0]
        frames = client.ask("-stack-list-frames")["stack"]
        assert [place(shop, {"frame": frame}) for frame in frames[:3]] == STACK
        assert [int(frame["level"]) for frame in frames] == list(range(len(frames)))
        assert int(client.ask("-stack-info-depth")["depth"]) == len(frames)


@pytest.mark.parametrize("has_args", [False, True], ids=["plain", "--args"])
def test_mi_variables_expand_a_level_at_a_time(shop, has_args):
    with mi(shop, words=["--args", shop.binary, "-i=dap"] * has_args) as client:
        start(client, "Main.checkout")
        assert client.ask("-var-create items * arg1")["has_more"] == "1"
        items = client.ask("-var-list-children items")["children"]
        assert len(items) == 2
        fields = client.ask(f"-var-list-children --all-values {items[1]['name']}")["children"]
        assert fields[1]["value"] == "4"


@MODES
def test_each_mi_step_is_one_stop_on_a_source_line(shop, mode):
    with mi(shop, mode) as client:
        thread = start(client, "Main.checkout")["thread-id"]
        buttons = ["next", "next", "step", "finish"]
        stops = [client.resume(f"-exec-{button} --thread {thread}") for button in buttons]
        first = shop.line("checkout")
        assert [place(shop, stop) for stop in stops] == [
            ("Main.checkout", f"Main.hs:{first + 1}"),
            ("Main.checkout", "checkout-call"),
            ("Shop.Cart.total'", "total"),
            ("Main.checkout", f"Main.hs:{first + 3}"),
        ]
        assert {(s["reason"], s["thread-id"]) for s in stops} == {("end-stepping-range", thread)}
        assert "Value returned is $1 = 19" in client.console


@MODES
def test_a_breakpoint_within_an_mi_step_is_reported_as_one(shop, mode):
    with mi(shop, mode) as client:
        start(client, shop.at("checkout-call"))
        number = client.ask("-break-insert Shop.Cart.f1")["bkpt"]["number"]
        stop = client.resume("-exec-next")
        assert (stop["bkptno"], place(shop, stop)) == (number, ("Shop.Cart.f1", "f1"))


@MODES
def test_mi_runs_to_the_cursor(shop, mode):
    with mi(shop, mode) as client:
        start(client, "Main.checkout")
        cursor = f"Main.hs:{shop.line('checkout') + 3}"
        assert place(shop, client.resume(f"-exec-until {cursor}")) == ("Main.checkout", cursor)


def test_an_mi_step_onto_a_breakpoint_is_one_stop(shop):
    with mi(shop) as client:
        start(client, f"Main.hs:{shop.line('checkout') + 1}")
        client.ask(f"-break-insert {shop.at('checkout-call')}")
        stop = client.resume("-exec-next")
        assert (stop["reason"], place(shop, stop)[1]) == ("breakpoint-hit", "checkout-call")


def test_mi_steps_off_the_end_of_the_program(shop):
    with mi(shop) as client:
        start(client, f"Main.hs:{shop.line('main-call') + 1}")
        assert client.resume("-exec-next")["reason"] == "exited-normally"


@MODES
def test_mi_steps_out_of_c_into_haskell(mode):
    steps = haskell("steps")
    with mi(steps, mode) as client:
        client.ask("-exec-arguments calling 3 >/dev/null")
        frames = [start(client, "twice")["frame"]]
        while frames[-1]["file"] == "twice.c":
            frames.append(client.resume("-exec-next")["frame"])
        assert frames[-1]["func"].startswith("Main.")
        assert frames[-1]["fullname"] == str(steps.folder / "Main.hs")


def test_a_step_typed_in_the_editors_console_is_one_stop(shop):
    with mi(shop) as client:
        start(client, "Main.checkout")
        stop = client.resume('-interpreter-exec console "hs next"')
        assert int(stop["frame"]["line"]) == shop.line("checkout") + 1


def test_mi_paths_with_spaces_and_accents(tmp_path):
    built = Built(shutil.copytree(PROGRAMS / "shop", tmp_path / "café au lait"))
    run(["env", "LC_ALL=C.UTF-8", *ghc_command(built.folder, "9.0", "-g")], built.folder)
    with mi(built, LC_ALL="C") as client:
        start(client, "Main.checkout")
        assert place(built, client.resume("-exec-next"))[0] == "Main.checkout"


def test_a_dap_conversation(shop):
    with dap() as client:
        source = {"path": str(shop.folder / "Main.hs")}
        client.ask("setBreakpoints", source=source, breakpoints=[{"line": shop.line("checkout")}])
        client.tell("launch", program=str(shop.binary))
        stop = client.resume("configurationDone")
        thread = {"threadId": stop["threadId"]}
        assert stop["reason"] == "breakpoint"

        frames = client.ask("stackTrace", **thread)["stackFrames"]
        assert [(f["name"], f["source"]["path"], f["line"]) for f in frames[:3]] == [
            (name, source["path"], shop.line(mark)) for name, mark in STACK
        ]

        def children(parent):
            reference = parent["variablesReference"]
            return client.ask("variables", variablesReference=reference)["variables"]

        (items,) = children(client.ask("scopes", frameId=frames[0]["id"])["scopes"][0])
        cents = children(children(items)[1])[1]
        assert (cents["value"], cents["variablesReference"]) == ("4", 0)

        lines = []
        for request in ("next", "next", "stepIn", "stepOut"):
            assert client.resume(request, **thread)["reason"] == "step"
            lines.append(client.ask("stackTrace", levels=1, **thread)["stackFrames"][0]["line"])
        first = shop.line("checkout")
        assert lines == [first + 1, first + 2, shop.line("total"), first + 3]
        assert {body["breakpoint"]["id"] for body in client.bodies("breakpoint")} <= {1}


def test_mi_with_a_separate_debug_file(shop, tmp_path):
    run(["objcopy", "--only-keep-debug", shop.binary, "main.debug"], tmp_path)
    run(["objcopy", "--strip-all", "--add-gnu-debuglink=main.debug", shop.binary, "main"], tmp_path)
    with mi(Built(tmp_path)) as client:
        assert place(shop, start(client, shop.at("checkout"))) == STACK[0]
        frames = client.ask("-stack-list-frames")["stack"]
        assert [place(shop, {"frame": frame}) for frame in frames[:3]] == STACK

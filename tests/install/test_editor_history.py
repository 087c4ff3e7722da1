"""Stepping back, traces, watches and NaN in an editor, and gdb's own reverse commands."""

import pytest

from tests.support.building import PLUGIN_CACHE, haskell, with_variables
from tests.support.debugging import debug
from tests.support.editors import dap, mi
from tests.support.sml import sml

pytestmark = pytest.mark.gdb


@pytest.fixture(scope="module")
def built():
    return with_variables("ledger")


class Editor:
    """Does after each stop what an editor does: lists the threads, and reads the stack."""

    def __init__(self, client, built, mark=None, filters=()):
        self.client, self.built = client, built
        client.ask("setExceptionBreakpoints", filters=list(filters))
        self.set_breakpoints(**({mark: {}} if mark else {}))
        client.tell("launch", program=str(built.binary))
        self._stopped(client.resume("configurationDone"))

    def set_breakpoints(self, **by_mark):
        places = [{"line": self.built.line(mark), **more} for mark, more in by_mark.items()]
        source = {"path": str(self.built.folder / "Main.hs")}
        return self.client.ask("setBreakpoints", source=source, breakpoints=places)["breakpoints"]

    def _stopped(self, stop):
        self.stop, self.thread = stop, stop["threadId"]
        self.frames = self.stack(self.thread)
        return self.frames[0]["line"]

    def stack(self, thread):
        return self.client.ask("stackTrace", threadId=thread)["stackFrames"]

    @property
    def names(self):
        return [frame["name"] for frame in self.frames]

    def press(self, request, thread=None):
        """Return the line of the stop."""
        return self._stopped(self.client.resume(request, threadId=thread or self.thread))

    def move(self, request, **arguments):
        """As `press`, for a request in which the program must not run."""
        client, earlier = self.client, len(self.client.events)
        client.ask(request, **(arguments or {"threadId": self.thread}))
        assert not [event for event in client.events[earlier:] if event["event"] == "stopped"]
        client.ask("threads")
        (stop,) = (event for event in client.events[earlier:] if event["event"] != "output")
        assert stop["event"] == "stopped"
        return self._stopped(stop["body"])

    def in_console(self, text):
        return {"expression": text, "context": "repl", "frameId": self.frames[0]["id"]}

    def value(self, text, context="watch"):
        answer = self.client.ask("evaluate", **{**self.in_console(text), "context": context})
        return answer["result"]

    def scopes(self, frame):
        scopes = self.client.ask("scopes", frameId=frame["id"])["scopes"]
        return {scope["name"]: scope["variablesReference"] for scope in scopes}

    def variables(self, reference):
        listed = self.client.ask("variables", variablesReference=reference)["variables"]
        return {variable["name"]: variable["value"] for variable in listed}

    @property
    def auditor(self):
        threads = self.client.ask("threads")["threads"]
        return next(thread["id"] for thread in threads if "auditor" in thread["name"])

    @property
    def output(self):
        return "".join(body["output"] for body in self.client.bodies("output"))


@pytest.fixture
def client():
    with dap(XDG_CACHE_HOME=PLUGIN_CACHE) as client:
        yield client


def test_steps_go_back_and_then_forward_as_far_as_the_present(client, built):
    assert client.capabilities["supportsStepBack"]
    editor, line = Editor(client, built, "report"), built.line
    assert editor.move("stepBack") == line("total")
    assert editor.stop["description"] == "In the past, 1 back"
    assert editor.names == ["[1 back] Main.main"]
    assert [editor.move("stepBack") for _ in range(2)] == [line("third"), line("second")]
    editor.move("stepIn")
    assert editor.move("stepIn") == line("read")
    assert [name.split()[-1] for name in editor.names] == ["Main.deposit", "Main.main"]
    assert editor.move("next") == line("write")
    for context in ("watch", "hover", "repl"):
        assert editor.value("(old, amount)", context) == "(10,20)"
    scopes = editor.scopes(editor.frames[0])
    assert scopes.keys() == {"Arguments", "Locals"}
    assert editor.variables(scopes["Arguments"])["amount"] == "20"
    assignment = {"variablesReference": scopes["Arguments"], "name": "amount", "value": "1"}
    assert client.refusal("setVariable", **assignment) == "The past cannot be changed."

    result = client.ask("evaluate", **editor.in_console("(old, amount)"))["variablesReference"]
    assert editor.move("stepOut") == line("third")
    for stale in (result, scopes["Arguments"]):
        client.refusal("variables", variablesReference=stale)
    assert [editor.move("next") for _ in range(2)] == [line("total"), line("report")]
    assert (editor.stop["description"], editor.names[0]) == ("In the present", "Main.main")
    assert editor.press("next") == line("last")


def test_reverse_continue_tests_conditions_and_passes_log_points(client, built):
    editor = Editor(client, built, "report")
    wanted, *_ = editor.set_breakpoints(
        write={"condition": "amount `div` 10 == 2"}, total={"logMessage": "logged"}, last={}
    )
    assert editor.move("reverseContinue") == built.line("write")
    assert (editor.stop["reason"], editor.stop["hitBreakpointIds"]) == (
        "breakpoint",
        [wanted["id"]],
    )
    assert editor.value("amount") == "20"
    assert editor.move("reverseContinue") < built.line("first")
    assert editor.stop["description"].endswith("The thread began here.")
    assert "The thread began here.\n" in editor.output
    assert "logged" not in editor.output
    assert editor.press("continue") == built.line("last")
    assert editor.names[0] == "Main.main"


def test_each_thread_steps_back_and_a_look_at_another_keeps_the_moment(client, built):
    editor = Editor(client, built, "report")
    main, auditor = editor.thread, editor.auditor
    editor.move("stepBack")
    blocked = editor.stack(auditor)
    assert {"_start", "<start of thread>"}.isdisjoint(frame["name"] for frame in blocked)
    waiting = next(frame for frame in blocked if frame["name"] == "Main.audit")
    assert editor.variables(editor.scopes(waiting)["Arguments"])["name"] == '"auditor"'
    assert "not in scope: total" in client.refusal("evaluate", **editor.in_console("total"))
    editor.stack(auditor)
    assert editor.move("stepBack") == built.line("third")

    # The auditor is inside its last line, so the first step leads to the start of that.
    lines = [editor.move("stepBack", threadId=auditor) for _ in range(3)]
    assert lines == [built.line(mark) for mark in ("wait", "ready", "label")]
    assert editor.thread == auditor
    assert editor.stack(main)[0]["line"] == built.line("report")
    assert editor.value("name") == '"auditor"'
    for _ in range(3):
        editor.move("next")
    assert (editor.stop["description"], editor.thread) == ("In the present", auditor)
    assert "not running" in client.refusal("next", threadId=auditor)
    assert editor.press("next", main) == built.line("last")


def test_a_move_in_the_console_refreshes_the_editor(client, built):
    editor = Editor(client, built, "report")
    assert editor.move("evaluate", **editor.in_console("hs back 2")) == built.line("write")
    assert editor.value("amount") == "30"
    stops = len(client.bodies("stopped"))
    for command in ("bt", "hs threads", "hs history"):
        assert "Main." in editor.value(command, "repl")
    client.ask("threads")
    assert len(client.bodies("stopped")) == stops
    assert editor.move("evaluate", **editor.in_console("hs forward -now")) == built.line("report")


def test_traces_watches_and_nan_stop_in_the_programs_frame(client, built):
    editor = Editor(client, built, "second", filters=["haskell-nan"])
    editor.value("hs trace -stop deposit if amount == 20", "repl")
    editor.press("continue")
    assert editor.names[:2] == ["Main.deposit", "Main.main"]
    assert editor.value("amount") == "20"
    assert editor.press("stepOut") == built.line("second")
    editor.value("hs watch account", "repl")
    assert editor.press("continue") == built.line("write")
    assert (editor.stop["reason"], editor.names[0]) == ("data breakpoint", "Main.deposit")
    assert min(editor.stop["hitBreakpointIds"]) > 0
    assert editor.press("stepOut") == built.line("third")
    assert editor.press("continue") == built.line("ratio")
    assert (editor.stop["reason"], editor.stop["text"]) == ("exception", "NaN")
    assert editor.names[0] == "Main.ratio"
    for text in ("amount=20)", "New value = 60", "gives NaN"):
        client.await_output(text)


def test_a_trace_reaches_the_console_during_a_step(client, built):
    editor = Editor(client, built, "third")
    editor.value("hs trace deposit", "repl")
    assert editor.press("next") == built.line("total")
    client.await_output("amount=30) = ()")
    assert editor.output.count(") = ()") == 1


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (lambda: haskell("workers"), "That needs a debug build: build with `fun-ghc`"),
        (lambda: sml("values"), "Only a Haskell debug build can step back."),
    ],
    ids=["plain", "sml"],
)
def test_a_program_without_a_history_is_refused_in_one_line(client, program, reason):
    client.tell("launch", program=str(program().binary), stopAtBeginningOfMainSubprogram=True)
    thread = client.resume("configurationDone")["threadId"]
    for request in ("stepBack", "reverseContinue"):
        (line,) = client.refusal(request, threadId=thread).splitlines()
        assert line.startswith(reason)


def test_under_mi_the_past_lies_beneath_the_present_frame(built):
    with mi(built) as client:
        client.ask(f"-break-insert {built.at('report')}")
        client.resume("-exec-run")
        client.ask('-interpreter-exec console "hs back 2"')
        frames = client.ask("-stack-list-frames")["stack"]
        lines = [built.line(mark) for mark in ("report", "write", "third")]
        assert [int(frame["line"]) for frame in frames[:3]] == lines
        for frame in ("", "--thread 1 --frame 1"):
            listed = client.ask(f"-stack-list-variables {frame} --all-values")["variables"]
            assert {variable["name"]: variable["value"] for variable in listed}["amount"] == "30"
        assert int(client.resume("-exec-next")["frame"]["line"]) == built.line("last")


def test_gdbs_reverse_commands_name_hs_back(built):
    commands = ("reverse-step", "reverse-next", "reverse-finish", "reverse-continue", "rn")
    start = (f"break {built.at('write')}", "run")
    *outputs, _, recording = debug(built, *start, *commands, "record", "reverse-step")[2:]
    assert [output.count("`hs back`") for output in outputs] == [1] * len(commands)
    assert "hs back" not in recording
    assert "hs back" not in debug(haskell("workers"), "start", "reverse-step")[-1]

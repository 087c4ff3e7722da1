"""Haskell in an editor's watches, hovers, console, conditions and log messages."""

import pytest

from tests.support.building import PLUGIN_CACHE, haskell, with_variables
from tests.support.editors import dap, mi

pytestmark = pytest.mark.gdb


@pytest.fixture(scope="module")
def built():
    return with_variables("expressions")


def set_breakpoints(client, built, **by_mark):
    places = [{"line": built.line(mark), **options} for mark, options in by_mark.items()]
    source = {"path": str(built.folder / "Main.hs")}
    return client.ask("setBreakpoints", source=source, breakpoints=places)["breakpoints"]


class Frame:
    def __init__(self, client, thread, name):
        frames = client.ask("stackTrace", threadId=thread)["stackFrames"]
        self.client = client
        self.id = next(frame["id"] for frame in frames if frame["name"].startswith(name))

    def ask(self, text, context="watch"):
        return self.client.ask("evaluate", expression=text, frameId=self.id, context=context)

    def value(self, text, context="watch"):
        return self.ask(text, context)["result"]

    def error(self, text, context="watch"):
        return self.client.refusal("evaluate", expression=text, frameId=self.id, context=context)

    def parts(self, parent):
        answer = self.client.ask("variables", variablesReference=parent["variablesReference"])
        return {part["name"]: part for part in answer["variables"]}

    def variables(self):
        scopes = self.client.ask("scopes", frameId=self.id)["scopes"]
        wanted = (scope for scope in scopes if scope["name"] != "Registers")
        return {name: part for scope in wanted for name, part in self.parts(scope).items()}

    def completions(self, text):
        answer = self.client.ask("completions", text=text, column=len(text) + 1, frameId=self.id)
        return {target["label"] for target in answer["targets"]}


def values(parts):
    return [part["value"] for part in parts.values()]


@pytest.fixture(scope="module")
def report(built):
    """The third call of `report`, with `retries = 3` and `order = Order 3 300 "ann"`."""
    with dap(XDG_CACHE_HOME=PLUGIN_CACHE) as client:
        set_breakpoints(client, built, report={"condition": "cents order `div` 100 == retries"})
        client.tell("launch", program=str(built.binary))
        yield Frame(client, client.resume("configurationDone")["threadId"], "Main.report")


@pytest.mark.parametrize("context", ["watch", "hover", "repl", "clipboard"])
def test_an_expression_is_haskell_unless_it_is_plainly_c(report, context):
    assert report.value("cost (quantity order) + length (customer order)", context) == "33"
    assert report.value("order.quantity", context) == "3"
    assert report.value("retries != 4", context) == "1"
    assert report.value("$hs(retries)", context) == '"3"'
    assert "Fractional Int" in report.error("retries / 2", context)
    assert "not in scope: nosuch" in report.error("nosuch", context)
    assert "not in scope: one" in report.error("one", context)  # libm has one.
    assert "parse error" in report.error("retries = 4", context)
    assert "not in scope: strlen" in report.error("retries / 2 == strlen", context)
    assert "DivideByZero" in report.error("retries `div` 0", context)


def test_results_expand_after_other_expressions(report):
    first = report.ask("[order {quantity = k * retries} | k <- [1, 2]]")
    second = report.ask("(Just (cost 2), [retries ..])")
    assert values(report.parts(report.parts(first)["2"])) == ["6", "300", '"ann"']
    just, endless = report.parts(second).values()
    assert values(report.parts(endless))[:3] == ["3", "4", "5"]
    assert [(p["value"], p["variablesReference"]) for p in report.parts(just).values()] == [
        ("20", 0)
    ]


def test_definitions_in_the_console(report):
    report.ask("import Data.Char (toUpper)", "repl")
    report.ask("let pair = (map toUpper (customer order), 'x')", "repl")
    earlier = report.ask("pair")
    assert values(report.parts(earlier)) == ['"ANN"', "'x'"]
    report.ask("let pair = ('y', 'z')", "repl")
    reference = earlier["variablesReference"]
    assert "evaluate it again" in report.client.refusal("variables", variablesReference=reference)


def test_the_console_takes_commands_unless_their_names_are_in_scope(report):
    assert "Main.report" in report.value("bt", "repl")
    assert "retries = 3" in report.value("info args", "repl")
    assert report.value("print order.quantity", "repl").endswith(" = 3\n")
    assert "Int" in report.value("hs eval -type retries", "repl")
    assert "200" in report.value("show print elements", "repl")
    assert report.value("show retries", "repl") == '"3"'
    assert report.value("if retries > 2 then 'y' else 'n'", "repl") == "'y'"
    assert "not in scope: c" in report.error("c + 1", "repl")
    report.ask("let n = retries + 4", "repl")
    assert report.value("n", "repl") == "7"
    assert "<expression>" in report.error("n 'x'", "repl")
    assert len(report.client.bodies("stopped")) == 1


def test_a_hover_runs_no_action_and_defines_nothing(report):
    assert report.value("main", "hover") == ":: IO ()"
    assert report.value("cost", "hover") == ":: Int -> Int"
    assert "parse error" in report.error("let hovered = 1", "hover")
    assert "not in scope" in report.error("hovered")
    assert "1 s" in report.error("let spin k = spin k in spin () :: Int", "hover")


def test_completions(report):
    assert report.completions("1 + retr") == {"retries"}
    assert report.completions("map cust") == {"customer"}
    assert {"report", "replicate"} <= report.completions("rep")
    assert "backtrace" in report.completions("backt")
    assert "info locals" in report.completions("info loc")


def test_conditions_and_log_messages(built):
    with dap(XDG_CACHE_HOME=PLUGIN_CACHE) as client:
        message = "{cents (order {cents = cost (quantity order)})} {'}'} {order.quantity} {nosuch}"
        rejected, *_ = set_breakpoints(
            client,
            built,
            cost={"condition": "qty / 2 == 2"},
            report={"logMessage": message, "condition": "even (quantity order)"},
            reported={"condition": "order.quantity == 4"},
        )
        functions = [{"name": "Main.charge", "condition": "tip == Just 2"}]
        client.ask("setFunctionBreakpoints", breakpoints=functions)
        client.tell("launch", program=str(built.binary))
        thread = client.resume("configurationDone")["threadId"]
        assert Frame(client, thread, "Main.report").value("cents order") == "400"
        changes = [body["breakpoint"] for body in client.bodies("breakpoint")]
        last = [change for change in changes if change["id"] == rejected["id"]][-1]
        assert not last["verified"] and "Fractional Int" in last["message"]
        logged = [body["output"] for body in client.bodies("output") if "'}'" in body["output"]]
        assert [line.split("<")[0] for line in logged] == ["20 '}' 2 ", "40 '}' 4 "]
        assert "not in scope: nosuch" in logged[0]

        (answer,) = set_breakpoints(client, built, note={"condition": "n"})
        assert not answer["verified"] and "Bool" in answer["message"]
        (answer,) = set_breakpoints(client, built, note={"condition": "n `mod` 4 == 0"})
        assert answer["verified"]

        client.resume("continue", threadId=thread)
        charge = Frame(client, thread, "Main.charge")
        variables = charge.variables()
        assert variables["amount"]["presentationHint"] == {"lazy": True}
        assert charge.value("amount + 1") == "21"
        assert values(charge.parts(variables["amount"])) == ["20"]
        (lazy,) = charge.parts(variables["tip"]).values()
        assert charge.value("fmap negate tip") == "Just (-2)"
        assert values(charge.parts(lazy)) == ["2"]

        client.ask("setFunctionBreakpoints", breakpoints=[])
        client.resume("continue", threadId=thread)
        assert Frame(client, thread, "Main.note").value("n", "repl") == "4"


def test_a_watch_is_in_the_thread_of_its_frame():
    built = with_variables("workers", "9.6", "-O0 -threaded")
    with dap(XDG_CACHE_HOME=PLUGIN_CACHE) as client:
        set_breakpoints(client, built, report={})
        client.tell("launch", program=str(built.binary))
        client.resume("configurationDone")
        threads, watches = client.ask("threads")["threads"], []
        for label in ("ann", "bob"):
            (number,) = (thread["id"] for thread in threads if f'"{label}"' in thread["name"])
            watches.append((Frame(client, number, "Main.work"), [f'"{label}!"', str(number)]))
        results = [frame.ask('(name ++ "!", $hs_thread)') for frame, _ in watches]
        for (frame, expected), result in zip(watches, results, strict=True):
            assert values(frame.parts(result)) == expected


def test_a_build_without_fun_ghc_keeps_c():
    built = haskell("shop")
    with dap() as client:
        set_breakpoints(client, built, checkout={"condition": "7 / 2 == 3"})
        client.tell("launch", program=str(built.binary))
        frame = Frame(client, client.resume("configurationDone")["threadId"], "Main.checkout")
        assert frame.value("7 / 2") == "3"
        (answer,) = set_breakpoints(client, built, checkout={"condition": "nosuch"})
        assert not answer["verified"] and 'No symbol "nosuch"' in answer["message"]


def test_mi_takes_haskell_within_convenience_functions(built):
    with mi(built, XDG_CACHE_HOME=PLUGIN_CACHE) as client:
        client.ask(rf'-break-insert -c "$hs_if(\"even (quantity order)\")" {built.at("report")}')
        client.resume("-exec-run")
        watch = client.ask(r'-var-create watch @ "$hs_eval(\"Just (cents order)\")"')
        shown = client.ask(r'-data-evaluate-expression "$hs_eval(\"Just (cents order)\")"')
        assert (watch["value"], shown["value"]) == ('"Just 200"', '"Just 200"')
        client.resume("-exec-continue")
        client.ask("-var-update watch")
        assert client.ask("-var-evaluate-expression watch")["value"] == '"Just 400"'

"""`hs eval` gives what the same expression would give in the program, and changes nothing there."""

import re

import pytest

from tests.support.building import PLUGIN_CACHE, haskell, run, with_variables, without_notice
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb


def outputs_of(built, *commands, target=None):
    outputs = debug(target or built, *commands, XDG_CACHE_HOME=PLUGIN_CACHE)
    return list(map(without_notice, outputs))


def answers(built, stops):
    """Stop at each mark in turn, and evaluate its expressions."""
    commands = [f"tbreak {built.at(mark)}" for mark in stops]
    for number, expressions in enumerate(stops.values()):
        commands.append("continue" if number else f"run >{built.folder}/out")
        commands += (f"hs eval {text}" for text in expressions)
    outputs = iter(outputs_of(built, *commands)[len(stops) :])
    return {
        mark: next(outputs) and {text: next(outputs) for text in expressions}
        for mark, expressions in stops.items()
    }


ANSWERS = {
    "main": {"neverCalled 3": "3000"},
    "invoice": {
        "length (filter isLate orders)": "2",
        'Map.lookup "tea" prices': "Just (Cents {unCents = 1250})",
        "map customer (sortOn quantity orders)": '["bob","ann","cy"]',
        "order {quantity = count}": 'Order {customer = "ann", quantity = 1, tier = Gold}',
        "let Order {..} = order in (customer, total)": '("ann",13)',
        "(1 +++ 2 +++ 3, magnitude (-3), Loose 1 == Loose 2)": "(33,3,True)",
        "sum squares": "333833500",  # The collector has freed the list.
        "readIORef counter": "42",
        "take 3 [count ..] -- a comment": "[1,2,3]",
        "Data.Char.toUpper (head (customer order))": "'A'",
        'read "12" + 2 ^ 70': "1180591620717411303436",
        "drop 5 (customer order)": '""',
        "Map.keysSet (Map.fromList (zip (drop 5 (customer order)) orders))": 'fromList ""',
        "3 Data.Bits..|. 4": "7",
        ":t isLate": "Order -> Bool",
        "-type filter isLate": "[Order] -> [Order]",
        "-type \\x -> x + 1": "Num a => a -> a",
    },
    "price": {
        "n + 1": "5",
        "cents > Cents 0": "True",
        '(name == "ann", level == Gold)': "(True,False)",
    },
    "smallest": {"show (maximum (low : xs))": '"7.0"', "-type xs": "[a]", "low :: a": "3.0"},
    "noted": {"show note": "\"'x'\"", "value term start": "9"},
    "number": {"n + start * 2": "14"},
    "family": {"(isEmpty [()], isEmpty text, ?fallback)": "(False,True,'?')"},
    "unboxed": {
        "I# (n# *# 2#)": "8",
        "n# +# 3#": "7",
        "(<->) 5 3": "2",
        "5 <-> 3 <-> 1": "<-> has a local fixity, so write it before its arguments.",
    },
    "arguments": {"(arg1, arg2, arg3)": "(10,20,(10,0))"},
    "even": {"(n `div` 2, go steps 6)": "(13,8)"},
    "traced": {"readSTRef cell": "4", "map fst (getCallStack callStack)": '["traced"]'},
    "counter": {"readTVarIO shared": '"shared"', "readTVar shared": '"shared"'},
}


@every_ghc
def test_the_scope_is_that_of_the_frame(series):
    assert answers(with_variables("evaluated", series), ANSWERS) == ANSWERS


@every_ghc
def test_what_has_no_answer_says_why(series):
    expected = {
        'total + "x"': r"<expression>:1:9: Couldn't match (?s:.*)Int(?s:.*)",
        "isLat order": r"<expression>:1:1: Variable not in scope: isLat(?s:.*)isLate.*",
        "count) + (2": "<expression>:1:6: parse error on input .\\).",
        "(count +": "<expression>: parse error: it is incomplete",
        "$(pure undefined)": "<expression>:1:(?s:.*)",
        'putStrLn "x"': "The expression would do I/O.",
        'readFile "Shop.hs"': "The expression would do I/O.",
        'error "no" :: Int': 'The expression throws ErrorCall: "no"',
        '[1, error "no"]': r'\[1,<thunk that throws ErrorCall: "no">\]',
        "[1 ..]": r"\[1,2,3,.*,200\W*\.\.\.\]?",
        "readIORef forgotten": "The expression needs state that the collector may have freed.",
    }
    stops = {"orders": ["sum large", "let large = 3 in large"], "invoice": expected}
    stops["smallest"] = ["low + 1"]
    found = answers(with_variables("evaluated", series), stops)
    for text, pattern in expected.items():
        assert re.fullmatch(pattern, found["invoice"][text]), text
    assert list(found["orders"].values()) == ["large has no value: it is <collected>.", "3"]
    assert "Num a" in found["smallest"]["low + 1"]
    assert not re.search("'fun|wrapper|Fun'|Type'", str(found))


def test_the_program_is_unchanged():
    built = with_variables("evaluated")
    outputs = outputs_of(
        built,
        f"tbreak {built.at('invoice')}",
        f"run >{built.folder}/unchanged",
        "hs eval writeIORef counter 5 >> readIORef counter",
        "hs eval writeIORef counter 6",
        "hs eval (total, Map.size prices)",
        "print total",
        "continue",
    )
    assert outputs[2:5] == ["5", "()\n  (it ran in a copy, and the program is unchanged)", "(13,1)"]
    assert "<thunk" in outputs[5]
    plain = run([haskell("evaluated", flags="-O0").binary])
    assert (built.folder / "unchanged").read_text().startswith(plain.removesuffix("77\n"))


def test_no_function_of_the_programs_is_called():
    built = with_variables("evaluated")
    listening = "python gdb.events.inferior_call.connect(lambda event: print('CALLED'))"
    start = listening, f"tbreak {built.at('invoice')}", f"run >{built.folder}/out"
    commands = 'hs printf "%s %s", "x", $hs_eval("count")', "print {$rsp, $rsp}", "print {count}"
    outputs = outputs_of(built, *start, *commands)[len(start) :]
    assert outputs[0] == "x 1" and "CALLED" not in str(outputs)


def test_callers_blocked_threads_and_cores(tmp_path):
    built, core = with_variables("evaluated", flags="-O0 -threaded"), tmp_path / "core"
    start = f"tbreak {built.at('invoice')}", f"run >{tmp_path}/out"
    listing = outputs_of(built, *start, f"gcore {core}", "hs threads")[-1]
    thread = re.search(r"(?m)^\W*(\d+).*Shop\.waiter", listing)[1]
    commands = ["up", "hs eval (customer item, number)", f"hs thread {thread}"]
    commands += ("hs eval (ticket + 1, $hs_thread)", "print $hs_thread")
    live = outputs_of(built, *start, *commands)[len(start) :]
    for outputs in (live, outputs_of(built, *commands, target=[built.binary, core])):
        assert outputs[1] == '("ann",1)'
        assert outputs[3].endswith(f"(78,{thread})") and outputs[4] == f"$1 = {thread}"


def test_definitions_and_imports_last():
    built = with_variables("evaluated")
    commands = {
        f"tbreak {built.at('invoice')}": None,
        f"tbreak {built.at('smallest')}": None,
        f"run >{built.folder}/out": None,
        "hs eval let late = filter isLate orders; two = 2": "",
        "hs eval let double x = x * two": "",
        "hs eval let count = 100": "",
        "hs eval let cost = invoice prices orders": "",
        "hs eval let box = (counter, \\k -> k + total)": "",
        "hs eval import Data.Set": "",
        "hs eval import qualified Data.Set as S": "",  # This replaces the one before.
        "hs eval import Data.Tree": "",
        "hs eval (length late, double count, double 2.5)": "(2,200,5.0)",
        "continue": None,  # There is a collection on the way.
        "hs eval (map customer late, cost (head late) 0)": '(["ann","cy"],17)',
        "hs eval flatten (Node low [])": "[3.0]",
        "hs eval let keep = (low, show)": "",
        "hs eval orders": None,
    }
    outputs = dict(zip(commands, outputs_of(built, *commands), strict=True))
    assert {c: outputs[c] for c in commands if commands[c] is not None} == {
        command: expected for command, expected in commands.items() if expected is not None
    }
    assert "not in scope: orders" in outputs["hs eval orders"]


def test_a_definition_never_reads_what_has_moved():
    built = with_variables("evaluated")
    marks = (f"tbreak {built.at(mark)}" for mark in ("orders", "smallest"))
    commands = f"run >{built.folder}/out", "hs eval let kept = shared", "hs eval readTVarIO kept"
    *_, before, _, after = outputs_of(built, *marks, *commands, "continue", commands[-1])
    assert before == '"shared"'
    assert after.startswith("kept uses shared, which could not be kept")


def test_names_complete():
    built = with_variables("evaluated")
    start = f"tbreak {built.at('invoice')}", f"run >{built.folder}/out"
    prefixes = ("1 + isLa", "Map.lookupMi", "pric")
    outputs = outputs_of(built, *start, *(f"complete hs eval {prefix}" for prefix in prefixes))
    assert outputs[2:] == [
        "hs eval 1 + isLate",
        "hs eval Map.lookupMin",
        "hs eval price\nhs eval prices",
    ]


def test_gdbs_own_commands_point_to_these():
    built = with_variables("evaluated")
    start = f"tbreak {built.at('price')}", f"run >{built.folder}/out"
    commands = "print level == Gold", 'break invoice if customer order == "ann"', "print 1"
    outputs = outputs_of(
        built, *start, *commands, "hs force n + 1", "set hs force on", 'p $hs_is(name, "ann")'
    )
    assert "`hs eval` takes Haskell" in outputs[3]
    assert "`hs break` and `hs condition`" in outputs[4]
    assert (outputs[5], outputs[7]) == ("5", "$2 = 1")


@every_ghc
def test_a_safe_module_with_a_function_of_higher_rank(series):
    expected = {"(sort text, Char.ord 'a', both length text)": '("AET",97,4)', "size [1, 2]": "2"}
    mistaken = "both (length :: String -> Int) text"
    stops = {"both": [*expected, "both", mistaken]}
    found = answers(with_variables("safe_module", series), stops)["both"]
    assert found.pop("both").startswith("<function Main.both ")
    assert re.fullmatch(r"<expression>:1:\d+: Couldn't match (?s:.*)", found.pop(mistaken))
    assert found == expected

"""gdb's own expressions over Haskell values: they change nothing, and never mislead."""

import re

import pytest

from tests.support.building import build, haskell, run, with_variables
from tests.support.debugging import debug
from tests.support.editors import mi
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb

QUIET_RUN = "run >/dev/null"
REFUSED = "fun-gdb: nothing was assigned: "


def program(series="9.6", flags="-O0"):
    return with_variables("expressions", series, flags)


def bare(outputs):
    return [re.sub(r"^\$\d+ = ", "", output) for output in outputs]


def logged(output):
    return re.findall(r"(?m)^log (.*)", output)


@every_ghc
def test_not_equal_is_not_an_assignment(series, tmp_path):
    built, output = program(series), tmp_path / "output"
    *_, hits = debug(
        built, "break cost if qty /= 3", "ignore 1 100", f"run >{output}", "info breakpoints"
    )
    assert "stop only if qty != 3" in hits and "ignore next 97 hits" in hits
    assert output.read_text() == run([built.binary])


def test_not_equal_in_a_forced_condition_and_in_a_dprintf():
    built = program()
    *_, stop, printed = debug(
        built,
        f'dprintf {built.at("cost")},"log %d\\n", qty',
        "condition 1 qty /= 4 && qty /= 900",
        "set hs force on",
        "break charge if amount /= 10",
        QUIET_RUN,
        "print amount",
    )
    assert logged(stop) == ["3", "300"] and printed == "$1 = 20"


@every_ghc
def test_no_assignment_reaches_the_program(series, tmp_path):
    built, output = program(series), tmp_path / "output"
    assignments = [
        *("set var retries = 99", "print retries /= 3", "print retries++", "output retries = 5"),
        *(
            "set var order.quantity = 7",
            "set var order.cents = 4",
            "set var order.customer = order.customer",
        ),
    ]
    outputs = debug(
        built, "break report", f"run >{output}", *assignments, "print retries", "delete", "continue"
    )[2:]
    assert all(said.count(REFUSED) == 1 for said in outputs[:6]), outputs
    assert re.search(r"!=\n\$1 = <(not assigned|optimized out)>$", outputs[1])
    assert bare(outputs)[-3] == "3"
    assert output.read_text() == run([built.binary])


def test_a_convenience_variable_can_be_set_again():
    settings = ["set $k = order", "set var $k = order.cents", "print $k = retries", "set $k = 5"]
    outputs = debug(
        program(),
        *("tbreak report", QUIET_RUN),
        *(command for setting in settings for command in (setting, "output $k")),
        *("break charge", "continue", "set $k = amount", "output $k", "set $k = 6", "output $k"),
    )
    order, cents, retries, five = outputs[3:10:2]
    assert order.startswith("Order {quantity = 1") and not re.fullmatch(r"\d+", cents)
    assert (retries, five) == ("3", "5")
    assert "$k is void" in outputs[-4] and outputs[-3:] == ["void", "", "6"]


def test_an_argument_by_position_cannot_be_assigned(tmp_path):
    built, output = haskell("expressions"), tmp_path / "output"
    *_, refused, _, _ = debug(
        built, "break report", f"run >{output}", "set var arg1 = 0", "delete", "continue"
    )
    assert "not an lvalue" in refused or "not a modifiable" in refused
    assert output.read_text() == run([built.binary])


def test_c_is_assigned_printed_and_watched_as_in_plain_gdb():
    built = program()
    commands = [
        *(f"break {built.at('greet')} if times /= 1", QUIET_RUN, "info breakpoints"),
        *('printf "[%s] [%s]\\n", latin, name', "set var greetings = 5", "print state"),
        *("define price", 'printf "$%s\\n", "arg0"', "end", "price 3"),
    ]
    commands[6:9] = ["python gdb.execute(" + repr("\n".join(commands[6:9])) + ")"]
    commands += ["watch greetings", "continue"]
    ours, plain = (debug(built, *commands, load=load)[2:] for load in (True, False))
    assert ours[:-1] == plain[:-1]
    assert "Old value = 5\nNew value = 13" in ours[-1]


@every_ghc
def test_numbers_are_numbers_to_gdb(series):
    built = program(series)
    *_, plain, ours, sums = debug(
        built,
        *("break narrow", QUIET_RUN),
        'printf "%d %d %.2f %c %d\\n", level, offset, ratio, letter, flag',
        'hs printf "%d|%5s|%.2f|%c|%s|%s\\n", level, offset, ratio, letter, letter, flag',
        "print level + offset",
    )
    assert (plain, ours, sums) == ("200 -3 0.10 x 1", "200|   -3|0.10|x|'x'|True", "$1 = 197")


def test_a_value_that_printf_cannot_print_leads_to_hs_printf():
    *_, failed, advice, printed = debug(
        program(),
        *("break report", QUIET_RUN, 'printf "%s\\n", order', "print 1"),
        'hs printf "%d %s %s\\n", order.quantity + 1, order.cents, "C"',
    )
    assert "`hs printf` prints any Haskell value" in failed + advice
    assert re.fullmatch("2 <thunk .*> C", printed)


@every_ghc
@pytest.mark.parametrize("force", ["off", "on"])
def test_dprintf_prints_once_for_each_pass(series, force):
    built = program(series)
    *_, output, hits = debug(
        built,
        f"set hs force {force}",
        f'dprintf {built.at("note")},"log %s %d\\n", n, n + 1',
        "run +RTS -V0.001 >/dev/null",
        "info breakpoints",
    )
    if force == "on":
        assert logged(output) == ["1 2", "2 3", "3 4", "4 5", "5 6"]
    assert len(logged(output)) == 5 and "already hit 5 times" in hits


def test_dprintf_from_an_editor_and_from_a_saved_file(tmp_path):
    built, saved = program(), tmp_path / "saved"
    with mi(built) as gdb:
        gdb.ask(f'-dprintf-insert {built.at("reported")} "log %s\\n" order.quantity')
        gdb.ask("-break-insert bump")
        gdb.resume("-exec-run")
        gdb.ask(f"save breakpoints {saved}")
        assert logged(gdb.console) == ["1", "2", "3", "4"]
    *_, output = debug(built, "break greet", f"source {saved}", QUIET_RUN)
    assert logged(output) == ["1", "2", "3", "4"]


def test_a_watchpoint_on_a_haskell_value_is_refused():
    built = program()
    watches = ["watch var", "watch $hs(ref)", "watch arg3", "watch greetings + sizeof var"]
    *refusals, listed, ended = debug(
        built, "tbreak bump", QUIET_RUN, *watches, "info watchpoints", "continue"
    )[2:]
    assert all("cannot be watched" in refusal for refusal in refusals), refusals
    assert listed == "No watchpoints." and "exited normally" in ended
    *_, refused, internal = debug(built, "tbreak bump", QUIET_RUN, "awatch var", "maint info break")
    assert "cannot be" in refused and "watchpoint scope" not in internal
    with mi(built) as gdb:
        gdb.ask("-break-insert -t bump")
        gdb.resume("-exec-run")
        gdb.ask("-break-watch var")
        assert gdb.resume("-exec-continue")["reason"] == "exited-normally"


def test_a_comparison_with_a_thunk_is_not_false():
    condition = "break charge if $hs_is(amount, 20)"
    _, stop, other, unknown, _, second, amount = debug(
        program(),
        *(condition, QUIET_RUN, 'print $hs_is(tip, "Nothing")', 'print $hs_is(tip, "Just 1")'),
        *("set hs force on", "continue", "print amount"),
    )
    assert re.search(r"\$hs_is cannot tell, as the value is <thunk .*`set hs force on`", stop)
    assert other == "$1 = 0" and "cannot tell, as the value is Just <thunk" in unknown
    assert "cannot tell" not in second and amount == "$2 = 20"


def test_a_thunk_in_another_format_is_said_to_be_one():
    _, _, printed, displayed, computed, advice = debug(
        program(),
        *("break charge", QUIET_RUN, "print/x amount", "display/x amount", "print amount + 1"),
        'print $hs_forced("amount + 1")',
    )
    assert "that is not the number, which gdb cannot read; it is <thunk" in printed
    assert "what is displayed for amount is not the number; it is <thunk" in displayed
    assert "optimized out" in computed and "`hs eval`" in advice and advice.endswith(" = 11")


def test_an_address_is_not_compared_with_a_number():
    said, stop = debug(haskell("expressions"), "break cost if arg1 == 300", QUIET_RUN)
    assert "has no condition now: `arg1` is not a number to gdb; compare it by $hs_is" in said
    assert "Main.cost" in stop


def test_a_c_librarys_variable_does_not_pass_for_a_haskell_one():
    library = build("c_library", ["gcc", "-g", "-O1", "-shared", "-fPIC", "names.c", "-o", "main"])
    names = ["one", "none", "total", "state"]
    built = program()
    outputs = debug(
        built,
        *(f"set environment LD_PRELOAD={library.binary}", "tbreak cost", QUIET_RUN),
        *(f"print {name}" for name in names),
        *("hs print total", "print -raw-values -- total", "print greetings"),
        *("break report if total > 100", "continue", "delete"),
        *(f"break {built.at('greet')}", "continue", "print total", "print state"),
    )[3:]
    assert all("<no such variable here; " in output for output in outputs[:4]), outputs
    assert bare(outputs[4:7]) == ['No symbol "total" in current context.', "41", "0"]
    assert "has no condition now: no variable `total` is known there" in outputs[7]
    assert "Main.report" in outputs[8] and bare(outputs[-2:]) == ["41", "7"]


def test_a_callers_variable_hides_a_c_librarys():
    library = build("c_library", ["gcc", "-g", "-O1", "-shared", "-fPIC", "names.c", "-o", "main"])
    built = with_variables("safe_module")
    *_, caller, forced = debug(
        built,
        *(f"set environment LD_PRELOAD={library.binary}", f"break {built.at('both')}", "run"),
        *("up", "hs force total"),
    )
    assert "Main.counted" in caller and forced == '"AET"'

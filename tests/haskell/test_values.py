"""Values, arguments and live slots, compared with the program's own `show`."""

import re

import pytest

from gdb_ext.binary.elf import Elf
from tests.support.building import haskell
from tests.support.debugging import debug
from tests.support.matrix import both_levels, every_ghc_and_simulated, flags

pytestmark = pytest.mark.gdb

SHOWN_VALUES = 171


def values(series="9.6", level="-O0", *more):
    return haskell("values", series, flags(level, *more))


def printed(outputs):
    return [re.sub(r"^(\$\d+|value|arg1) = ", "", output) for output in outputs]


def unshowable(program, number, *commands):
    """What the commands print when `inspect` is called for the numberth time, from zero."""
    return printed(
        debug(program, "break inspect", f"ignore 1 {number}", "run unshowable", *commands)[3:]
    )


@every_ghc_and_simulated
@both_levels
def test_evaluated_data_reads_as_show_writes_it(series, level):
    """The last 150 values are generated from a seed."""
    setup = ("break inspect", "set print elements 5000", "run evaluated")
    outputs = debug(values(series, level), *setup, *["info args", "continue"] * SHOWN_VALUES)
    expected = re.findall(r"^show: (.*)", "\n".join(outputs), re.M)
    assert len(expected) == SHOWN_VALUES
    assert printed(outputs[3::2]) == expected


@every_ghc_and_simulated
def test_what_show_cannot_show(series):
    program = values(series)
    outputs = debug(program, "break inspect", "run unshowable", *["print arg1", "continue"] * 7)
    unicode, lazy, ring, function, variables, stack, exception = printed(outputs[2::2])
    assert unicode == '("größe 日本 😀\\8206","größe 日本 😀",\'é\')'
    assert lazy == f"1 : 2 : <thunk Main.upFrom {program.at('upFrom')}>"
    assert ring == "1 : 2 : <cycle>"
    assert function == f"<partial application of Main.add3 {program.at('add3')}>"
    assert variables == "(<IORef 1>,<MVar (Just 1)>,<MVar, empty>,<TVar 1>)"
    assert stack == f"CallStack [traced at {program.at('traced')}:3]"
    assert exception == "Left (SomeException Overflow)"


def test_captured_values_on_request():
    program = values()
    once, _, always = unshowable(
        program, 3, "hs print -captured arg1", "set hs captured-values on", "print arg1"
    )
    assert once == always == f"<partial application of Main.add3 {program.at('add3')} 1>"


@every_ghc_and_simulated
def test_what_the_binary_cannot_tell_is_marked(series):
    program = values(series, "-O1")
    assert unshowable(program, 7, "print arg1") == ["Mixed True <raw 1> <field order uncertain>"]
    assert "type that is not recorded" in unshowable(program, 8, "print arg1")[0]


def test_limits_and_fields():
    _, few, pair, number, by_function, absent = unshowable(
        values(),
        9,
        *("set print elements 3", "print arg1", "hs print arg1.500", "hs print arg1.500.2"),
        *("print $hs(arg1, 7, 1)", "hs print arg1.1.3"),
    )
    assert few == "fromList [(1,1),(2,2),(3,3),...]"
    assert (pair, number, by_function) == ("(500,500)", "500", "7")
    assert absent == "That value has no field 3."
    _, shallow, _, tall = unshowable(
        values(),
        10,
        "set print max-depth 2",
        "print arg1",
        "set print max-depth 9",
        "with print pretty -- print arg1",
    )
    assert shallow == "Node (Node ... ...) (Leaf 1)"
    assert tall.count("\n") > 2
    assert "".join(tall.split()).count("Leaf1") == 8


def test_damage_is_confined_to_its_part():
    _, damaged, wild, code = unshowable(
        values(),
        4,
        "set *(long *) (((long) arg1 & ~7) + 16) = 0xdead0000",
        *("print arg1", "hs print 0x1234", "hs print $pc"),
    )
    assert (
        damaged
        == "(<IORef 1>,<unreadable: cannot read memory at 0xdead0000>,<MVar, empty>,<TVar 1>)"
    )
    assert wild == "<unreadable: cannot read memory at 0x1230>"
    assert code.startswith("<unreadable: ")


@every_ghc_and_simulated
@both_levels
def test_arguments(series, level):
    program = values(series, level)
    _, _, _, scale, _, seven = debug(
        program, "break scale", "break seven", "run args", "info args", "continue", "info args"
    )
    # The Double and the Float are in registers of their own.
    assert scale.splitlines() == ["arg1 = 2.5", "arg2 = 4#", "arg3 = [1]", "arg4 = 1.5"]
    # A worker need not take its function's parameters, so it does not get their names.
    has_worker = Elf(str(program.binary)).symbol("Main_zdwseven_info")
    called = [f"arg{n}" for n in range(1, 8)] if has_worker else "abcdefg"
    assert seven.splitlines()[:5] == [f"{name} = 1" for name in called[:5]]
    assert seven.splitlines()[6:] == [f"{called[6]} = 7"]


@every_ghc_and_simulated
def test_dictionaries(series):
    *_, arguments = debug(values(series), "break generic", "run args", "info args")
    assert arguments.splitlines()[0] == "arg1 = <dictionary Num Int>"


@every_ghc_and_simulated
def test_conditions_locals_and_results(series):
    program = values(series, "-O1")
    _, stop, _, result, _, _, full, boxed = debug(
        program,
        *("break fib if $hs_is(arg1, 2)", "run args", "delete", "finish"),
        *("break describe", "continue", "bt full 2", "finish"),
    )
    assert "Main.fib (arg1=2#)" in stop
    assert result.endswith("Value returned is $1 = 1#")
    assert re.search(r"Main.pending .*\n +local1 = \[1,1\]", full)
    assert boxed.endswith("Value returned is $2 = Just 1")


def test_free_variables_and_what_a_bind_frame_holds():
    program = haskell("steps", flags=flags("-O0", "-threaded"))
    *_, own = debug(program, f"break {program.at('countdown-1')}", "run countdown 3", "info locals")
    *_, held = debug(program, f"break {program.at('greet-2')}", "run block 7", "up", "info locals")
    assert own == "free1 = 3"
    assert re.fullmatch(r"held = <function Main.block Main.hs:\d+.*>", held)


@every_ghc_and_simulated
def test_top_level_names(series):
    outputs = debug(
        values(series),
        *("break inspect", "run args", "hs print Main.config", "hs print config.owner"),
        *('print $hs("Main.table", 5)', "hs print Main.absent", "hs print absent", "continue"),
        "hs print table",
    )
    config, owner, element, qualified, bare, _, collected = printed(outputs[2:])
    assert config == 'Account {owner = "ops", balance = 7, tags = [], rate = 0.0, fee = 1.0}'
    assert (owner, element) == ('"ops"', "5")
    assert qualified.startswith('No top-level value "Main.absent"')
    assert bare == 'No symbol "absent" in current context.'
    assert collected == "<top-level value that the collector may have freed>"


def test_a_top_level_value_that_is_not_exported():
    program = haskell("raising")
    *_, value = debug(program, "break Main.main", "run exit", "hs print Main.tax")
    assert printed([value]) == [f"<thunk Main.tax {program.at('tax')}>"]


@pytest.mark.parametrize("series", ["9.6", "9.10"])
def test_info_table_map_gives_types_and_sites(series):
    program = values(series, "-O0", "-finfo-table-map", "-fdistinct-constructor-tables")
    (lazy,) = unshowable(program, 1, "hs print arg1")
    value, origin = lazy.splitlines()
    assert value == f"1 : 2 : <thunk Main.upFrom {program.at('upFrom')} :: [Int]>"
    assert re.fullmatch(
        rf"  \(of type (List|\[\]), allocated at {program.at('upFrom')}:[\d-]+\)", origin
    )


@every_ghc_and_simulated
def test_fields_are_never_swapped(series):
    program = haskell("misleading", series, "-g -O1")
    outputs = debug(program, "break inspect", "run", *["print arg1", "continue"] * 4)
    assert printed(outputs[2::2]) == [
        "Account {owner = UserId 7, balance = 5000}",
        "Peer {port = 8080, retries = 5000}",
        "Job {ticket = Ticket 7, cost = 5000}",
        "Span {from = 5000, to = 7}",
    ]


@every_ghc_and_simulated
def test_a_narrow_argument_is_among_its_readings(series):
    program = haskell("misleading", series, "-g -O1")
    for function, value in (("descriptor", "-3"), ("octet", "100")):
        condition = f"$hs_is(arg1, {value})"
        *_, shown = debug(program, f"break {function} if {condition}", "run", "print arg1")
        assert value in re.findall(r"-?\d+", shown.partition("=")[2])


def test_a_name_that_the_linker_stored_within_another():
    program = haskell("misleading", "9.6", "-g -O1 -optl-fuse-ld=bfd")
    names = ("Config.limit", "App.Config.limit", "limit")
    outputs = debug(program, "break inspect", "run", *(f"hs print {name}" for name in names))
    assert printed(outputs[2:]) == ["1", "2", "limit is ambiguous: App.Config.limit, Config.limit"]


def test_a_profiling_build_shows_the_same_values():
    setup = ("break inspect", "set print elements 5000", "run evaluated")
    outputs = debug(values("9.0", "-O1", "-prof"), *setup, *["info args", "continue"] * 40)
    assert printed(outputs[3::2]) == re.findall(r"^show: (.*)", "\n".join(outputs), re.M)[:40]

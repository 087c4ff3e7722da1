"""What the plugin says of a module's names, scopes and types, against the source's own text."""

import functools
import re

import pytest

from gdb_ext.haskell.names.types import BUILT_IN, type_text
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.source.parsed import ParsedSource
from tests.compiler.compiling import records_in
from tests.support.building import PROGRAMS, ROOT, run, with_variables
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

SOURCE = (PROGRAMS / "declarations/Main.hs").read_text()
LINES = SOURCE.split("\n")


def built(series, level="-O1"):
    return with_variables("declarations", series, level)


@functools.cache
def record(series, level="-O1"):
    (only,) = records_in(built(series, level).binary)
    return only


def declarations(series, level="-O1"):
    return {
        found.name: found for found in debug_fun.read_summary(record(series, level)).declarations
    }


def variables(series):
    return {found.name: found for found in debug_fun.read_places(record(series)).variables}


def text_at(span):
    lines = LINES[span[0] - 1 : span[2]]
    lines[-1] = lines[-1][: span[3] - 1]
    return "\n".join(lines)[span[1] - 1 :]


@every_ghc
def test_each_variable_has_the_type_in_its_comment(series):
    expected = dict(re.findall(r"-- (\w+) :: (.*)", SOURCE))
    found = variables(series)
    assert len(expected) > 10
    assert {name: type_text(found[name].type) for name in expected} == expected


@every_ghc
def test_types_are_qualified_unless_they_are_built_in(series):
    found = variables(series)
    assert found["table"].type == ("Data.Map.Internal.Map", ("Main.Name",), ("Maybe", ("Integer",)))
    assert found["cell"].type == ("GHC.IORef.IORef", ("(,)", ("()",), ("[]", ("Word8",))))
    assert found["proxy"].type == ("Data.Proxy.Proxy", ('"tag"',))


def test_the_plugin_and_the_debugger_agree_on_the_built_in_types():
    source = (ROOT / "gdb_ext/haskell/recorder/plugin/FunGdb/Types.hs").read_text()
    (listed,) = re.findall(r"(?s)\nbuiltIn = .*?\[(.*?)\]", source)
    assert {"[]", *re.findall(r"[\w#]+", listed)} == BUILT_IN


@every_ghc
def test_scopes(series):
    found = variables(series)
    scopes = {name: text_at(variable.scope) for name, variable in found.items()}
    assert scopes["table"].startswith("inspect table") and scopes["table"] == scopes["low"]
    assert scopes["arguments"].startswith("(count, program) <- ")
    assert scopes["count"].startswith("let same") and scopes["same"].startswith("let same")
    assert scopes["count"].endswith("print (area (Circle 1), 1 :+ Empty, Some 'x' 3)")
    assert scopes["present"] == "present > 0 = low + high"
    assert {name for name, variable in found.items() if variable.is_parameter} >= {"table", "cell"}
    assert not any(found[name].is_parameter for name in ("low", "count", "present", "same"))
    assert text_at(found["same"].binding) == "same anything = anything"


@every_ghc
@pytest.mark.parametrize("level", ["-O0", "-O1"])
def test_bindings_are_named_as_the_source_parser_names_them(series, level):
    bindings = debug_fun.read_summary(record(series, level)).bindings
    parsed = ParsedSource(LINES, False)
    by_parser = {name: parsed.binding_at(span[:2]).path for name, span in bindings}
    assert by_parser.pop("inspect.(low, high)") == "inspect"  # The parser has no name for these.
    assert list(by_parser) == list(by_parser.values())
    assert set(by_parser) == {
        *("area", "(Shape Circle).area", "(Shape Circle).area.square", "(Shape (Maybe a)).area"),
        *("inspect", "cosine", "sample", "main", "main.same"),
    }


@every_ghc
def test_fields_are_as_they_are_stored(series):
    for level, is_unpacked in (("-O0", False), ("-O1", True)):
        item, operator, _ = declarations(series, level)["Item"].constructors
        assert item.fields == (
            ("cents", ("Int",), True, is_unpacked),
            ("tags", ("[]", ("a",)), False, False),
        )
        assert (operator.name, operator.is_infix, operator.precedence) == (":+", True, 6)


@every_ghc
def test_synonyms_and_constructors_in_gadt_syntax(series):
    found = declarations(series)
    assert (found["Name"].keyword, found["Name"].meaning) == ("type", ("String",))
    assert (found["Circle"].keyword, found["Tagged"].parameters) == ("newtype", ("tag", "value"))
    assert [field.type for field in found["Tagged"].constructors[0].fields] == [("value",)]
    dictionary, *fields = found["Some"].constructors[0].fields
    assert dictionary.type == ("=>", ("GHC.Show.Show", ("a",)))
    assert [field.label for field in fields] == ["hidden", "size"]


@pytest.mark.gdb
def test_a_constructor_with_a_context_prints_as_show_does():
    binary = built("9.6").binary
    *_, printed = debug(binary, "break main", "run >/dev/null", "hs force Main.sample")
    assert printed.endswith(run([binary]).splitlines()[0])

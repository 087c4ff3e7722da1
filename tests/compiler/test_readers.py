"""Each parser of `fun-ghc`, on short texts in the forms that GHC writes, and on real files."""

import random
import re

import pytest

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.types import type_text
from gdb_ext.haskell.recorder.noinline import with_pragmas
from gdb_ext.haskell.recorder.readers import assembly, cmm, core, interface
from gdb_ext.haskell.recorder.readers.hie import read_hie
from gdb_ext.haskell.recorder.source_variables import variables_of
from tests.support.building import build, toolchain
from tests.support.fuzzing import damage, fuzz
from tests.support.matrix import every_ghc

CORE = """\\ x_a1 y_a2 ->
  src<A.hs:(3,1)-(4,9)>
  let { z_a3 = src<A.hs:4:5> f x_a1 "in }"# } in
  case y_a2 of wild_X1 { Just v_a4 -> (# z_a3, v_a4 #); __DEFAULT -> z_a3 `cast` <Co:2> }"""

CMM = """
[f_entry() { //  [R2, R1]
     { info_tbls: [(c1, label: f_info rep: HeapRep 1 ptrs { Fun {arity: 1 fun_type: ArgSpec 5} })]
       stack_info: arg_space: 8 }
     {offset
       c1: // global
           _s1::P64 = R2;
           _s2::I64 = I64[_s1::P64 + 7];
           _s3::I64 = _s2::I64 + 1;
           goto c2;
       c2: // global
           I64[Hp] = _s3::I64;
           call (P64[(old + 8)])(R1) args: 8, res: 0, upd: 8;
     }
 }]
"""

INTERFACE = """
interface main:Shop [self-recomp]
  data Item a
    = Item {cents :: {-# UNPACK #-} !GHC.Types.Int, tags :: [a]} | a :+ (GHC.Maybe.Maybe a)
  newtype Name = Name GHC.Base.String
  data Some = forall a. GHC.Show.Show a => Some a
fixities infixl 6 :+
"""


def test_core():
    function = core.parse(CORE)
    assert function.binders == ["x_a1", "y_a2"]
    assert function.body.span == (3, 1, 4, 10)
    ((binder, value),) = function.body.body.bindings
    assert (binder, value.span, value.body.parts[2]) == ("z_a3", (4, 5, 4, 6), '"in }"#')
    just, otherwise = function.body.body.body.alternatives
    assert (just.binders, just.body.parts, otherwise.body) == (
        ["v_a4"],
        ["(#", "z_a3", "v_a4"],
        "z_a3",
    )


def test_core_that_is_cut_anywhere_is_read_or_refused():
    refused = 0
    for end in range(len(CORE)):
        try:
            core.parse(CORE[:end])
        except BadDataError:
            refused += 1
    assert refused > len(CORE) / 2


def test_cmm():
    ((name, entry, text),) = cmm.procedure_texts(CMM)
    procedure = cmm.parse(name, text)
    assert (name, entry, procedure.tag, procedure.argument_bytes) == ("f", "c1", 1, 8)
    assert procedure.blocks["c1"].assignments == [
        cmm.Assignment("s1", cmm.CmmOperand.REGISTER, "R2"),
        cmm.Assignment("s2", cmm.CmmOperand.LOAD, "s1", 7),
        cmm.Assignment("s3", cmm.CmmOperand.OPERATION, "+", operands=("s2", "#1")),
    ]
    assert (procedure.blocks["c1"].successors, procedure.blocks["c2"].stores) == (["c2"], {0: "s3"})


def test_assembly():
    lines = [".Lc1:", "\tmovq 8(%rbp,%rax,4),%rbx", ".Lc2:", "\tjmp *(%rbp)", ".Lc2_end:"]
    lines += ["\t.quad\t130", "\t.long\t30", "\t.long\t0", ".Lc3:", "\tret"]
    blocks = assembly.parse(lines)
    assert blocks["c1"].instructions == [(1, "movq", ["8(%rbp,%rax,4)", "%rbx"])]
    assert (blocks["c1"].falls_into, blocks["c2"].falls_into) == ("c2", "")
    assert (blocks["c3"].is_entered, blocks["c3"].frame) == (True, (2, 2))


def test_interface():
    item, name = interface.declarations(INTERFACE)
    record, operator = item.constructors
    assert record.fields == (
        ("cents", ("Int",), True, True),
        ("tags", ("[]", ("a",)), False, False),
    )
    assert (operator.name, operator.is_infix, operator.precedence) == (":+", True, 6)
    assert (name.keyword, type_text(name.constructors[0].fields[0].type)) == ("newtype", "String")


def hie_file(series):
    flags = ["-v0", "-fno-code", "-fwrite-ide-info", "-fwrite-interface", "Main.hs"]
    return build("variables", [str(toolchain(f"ghc-{series}")), *flags]).folder / "Main.hie"


@every_ghc
def test_hie_agrees_with_the_source(series):
    path = hie_file(series)
    hie = read_hie(path.read_bytes())
    assert (hie.module, hie.source) == ("Main", path.with_suffix(".hs").read_bytes())
    lines, variables = hie.source.decode().split("\n"), variables_of(hie)
    types = {each.record.name: type_text(each.record.type) for each in variables}
    signature = re.search(r"exact :: (.*) -> IO", hie.source.decode())[1].split(" -> ")
    assert [types[name] for name in ("blank", "owner", "level", "box", "factor")] == signature
    for each in variables:
        for line, column, _, end in each.uses:
            assert lines[line - 1][column - 1 : end - 1] == each.record.name


def test_a_damaged_hie_file_is_read_or_refused():
    whole = hie_file("9.6").read_bytes()

    def attempt(generator: random.Random):
        data = bytearray(whole)
        damage(generator, data, 0, len(data))
        return len(variables_of(read_hie(bytes(data))))

    assert 0 < len(fuzz(60, attempt)) < 60


@pytest.mark.parametrize(
    ("source", "marked"),
    [
        ("f :: Int\nf = 1\ng\n  :: Int\ng = 2", ["f", "g"]),
        ("module M where {\n  f :: Int\n; f = 1\n; g :: Int\n; g = 2 }", ["f", "g"]),
        ("{-# INLINE f #-}\nf :: Int\nf = 1", []),
        ("{-\nf :: Int\n-}\nf = 1", []),
        ("f\n  = 1\n  where\n    g :: Int\n    g = 2", []),
        ("f :: Int\n", []),
    ],
)
def test_which_functions_are_kept_whole(source, marked):
    assert re.findall(r"NOINLINE (\w+)", with_pragmas(source.encode()).decode()) == marked

"""Each parser of `fun-ghc`, on short texts in the forms that GHC writes."""

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.recorder.readers import assembly, cmm, core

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

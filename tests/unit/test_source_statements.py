"""What the layout of source says about statements, and about the place of a call."""

from gdb_ext.binary.dwarf_lines import position
from gdb_ext.haskell.indexer.line_ranges.mentions import Callee, Mentions
from gdb_ext.haskell.source.parsed import ParsedSource

SOURCE = """\
main = do
  notes <- load "a"
  let count = length notes
  forM_ notes $ \\note -> do
    save note
    save count
  case count of
    0 -> return ()
    _ -> return $! report count
load path = readFile path
save note = print note
report n
  | n > 1 = check n
      + 1
  | otherwise = check (n + 1)
check n = n
""".split("\n")
PARSED = ParsedSource(SOURCE, False)


def point(text):
    (line,) = (number for number, code in enumerate(SOURCE, start=1) if text in code)
    return line, SOURCE[line - 1].index(text) + 1


def test_a_statement_is_followed_if_any_that_encloses_it_is():
    followed = [line for line in range(1, 10) if PARSED.statements.is_followed(line, 1)]
    assert followed == [2, 3, 4, 5, 6]


def test_the_statement_after_a_call_is_not_a_let():
    after = PARSED.statements.statement_after
    assert after(point('load "a"')) == point("forM_")
    assert after(point("save count")) is None
    assert after(point('"a"')) is None


def test_a_guard_is_not_part_of_a_result():
    is_in_result = PARSED.statements.is_in_result
    assert is_in_result(point("(n + 1)"))
    assert not is_in_result(point("n > 1"))


def test_a_strict_return_may_call_something():
    assert PARSED.statements.only_returns(point("return ()"))
    assert not PARSED.statements.only_returns(point("return $!"))


def test_a_call_is_placed_only_if_one_line_leads_to_it():
    mentions, main = Mentions({1: PARSED}), position(1, 1, 1)
    assert mentions.only_use(main, Callee("readFile")) == position(1, *point('load "a"'))
    assert mentions.only_use(main, Callee("check")) == position(1, *point("report count"))
    assert not mentions.only_use(main, Callee("save"))
    # Another module's `length` may be inlined, and make the call.
    assert not mentions.only_use(main, Callee("check", frozenset(["length"])))

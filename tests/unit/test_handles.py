"""The search for lazy reads in source text."""

from gdb_ext.haskell.handles.lazy_reads import reads_in
from gdb_ext.haskell.source.parsed import ParsedSource

SOURCE = """module M where
import qualified Data.ByteString as B
import Data.ByteString.Lazy qualified as L
import Data.Text.IO (hGetContents)
strict path = B.readFile path >> readFile' path  -- not readFile
named h = hGetContents h >> print "readFile"
bytes = L.readFile
plain path = do
  readFile path
"""


def test_strict_readers_comments_and_strings_are_left_out():
    reads = reads_in(ParsedSource(SOURCE.split("\n"), False))
    assert list(reads) == [("readFile", "bytes", 7), ("readFile", "plain", 9)]

-- | The JSON in which the plugin tells the assembler step about a module.
module FunGdb.Json (Json (..), encode, spanJson) where

import Data.ByteString.Builder (Builder, char7, intDec, string7)
import Data.ByteString.Builder.Prim ((>$<), (>*<))
import qualified Data.ByteString.Builder.Prim as Prim
import Data.Char (ord)
import Data.List (intersperse)
import FunGdb.Compat (RealSrcSpan, srcSpanEndCol, srcSpanEndLine, srcSpanStartCol, srcSpanStartLine)

data Json = Text String | Number Int | Flag Bool | List [Json] | Object [(String, Json)] | Null

-- | A line and a column, and those just past the end.
spanJson :: RealSrcSpan -> Json
spanJson place =
  List [Number (part place) | part <- [srcSpanStartLine, srcSpanStartCol, srcSpanEndLine, srcSpanEndCol]]

encode :: Json -> Builder
encode (Text text) = char7 '"' <> Prim.primMapListBounded character text <> char7 '"'
encode (Number number) = intDec number
encode (Flag flag) = string7 (if flag then "true" else "false")
encode (List items) = enclosed '[' ']' (map encode items)
encode (Object pairs) = enclosed '{' '}' [encode (Text key) <> char7 ':' <> encode value | (key, value) <- pairs]
encode Null = string7 "null"

enclosed :: Char -> Char -> [Builder] -> Builder
enclosed open close items = char7 open <> mconcat (intersperse (char7 ',') items) <> char7 close

-- | UTF-8, with escapes. A path has a lone surrogate for each byte that GHC could not decode.
character :: Prim.BoundedPrim Char
character = Prim.condB needsEscape (Prim.liftFixedToBounded escape) Prim.charUtf8
  where
    needsEscape c = c < ' ' || c == '"' || c == '\\' || (c >= '\xD800' && c <= '\xDFFF')
    escape = parts >$< (Prim.char7 >*< Prim.char7 >*< Prim.word16HexFixed)
    parts c = ('\\', ('u', fromIntegral (ord c)))

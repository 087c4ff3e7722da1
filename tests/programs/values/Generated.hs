-- Pseudo-random values from a fixed seed, for comparing with `show`.
module Generated (Tree (..), generated) where

import Control.Monad
import Control.Monad.Trans.State.Strict
import Data.Bits
import Data.Char
import qualified Data.Map as M
import Data.Ratio
import Data.Word
import GHC.Float

infixr 5 :+:

infixl 7 :*:

data Tree
  = Leaf Int
  | Node Tree Tree
  | Tree :+: Tree
  | Tree :*: Tree
  | Int :- Double
  | Reals {wide :: !Double, narrow :: !Float}
  | Label String Char
  | Big Integer (Ratio Int)
  | Many [Tree] (Maybe Tree) (Either Word8 (Tree, Bool))
  | Table (M.Map Int Tree)
  deriving (Show)

type Random = State Word64

word :: Random Word64
word = state $ \seed ->
  let next = seed * 6364136223846793005 + 1442695040888963407 in (next `xor` (next `shiftR` 29), next)

below :: Int -> Random Int
below n = (\w -> fromIntegral (w `shiftR` 20) `mod` n) <$> word

int :: Random Int
int = shiftR . fromIntegral <$> word <*> below 64

several :: Random a -> Random [a]
several one = below 4 >>= (`replicateM` one)

tree :: Int -> Random Tree
tree depth = below (if depth > 0 then 10 else 5) >>= (choices !!)
  where
    sub = tree (depth - 1)
    double = castWord64ToDouble <$> word
    char = chr <$> below 160
    choices =
      [ Leaf <$> int,
        (:-) <$> int <*> ((/ 64) . fromIntegral <$> int),
        Reals <$> double <*> (castWord32ToFloat . fromIntegral <$> word),
        Label <$> several char <*> char,
        Big <$> (product . map toInteger <$> several int) <*> ((% 360) . (`rem` 9999) <$> int),
        Node <$> sub <*> sub,
        (:+:) <$> sub <*> sub,
        (:*:) <$> sub <*> sub,
        Many <$> several sub <*> (Just <$> sub) <*> (Right . flip (,) True <$> sub),
        Table . M.fromList <$> several ((,) <$> int <*> sub)
      ]

generated :: [Tree]
generated = evalState (replicateM 150 (tree 4)) 2024

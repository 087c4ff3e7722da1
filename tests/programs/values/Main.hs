{-# LANGUAGE MagicHash #-}

-- Hands values to `inspect`, having written down what `show` makes of each.
module Main where

import Control.Concurrent
import Control.Exception
import Data.Array
import qualified Data.Array.Unboxed as U
import qualified Data.ByteString.Char8 as B
import qualified Data.ByteString.Lazy.Char8 as L
import Data.Complex
import Data.IORef
import Data.Monoid (Sum (..))
import Data.Int
import qualified Data.IntMap as IM
import qualified Data.IntSet as IS
import Data.List.NonEmpty (NonEmpty (..))
import qualified Data.Map as M
import Data.Ratio
import qualified Data.Sequence as Q
import qualified Data.Set as S
import qualified Data.Text as T
import qualified Data.Text.Lazy as TL
import Data.Word
import Foreign.Ptr
import GHC.Conc
import GHC.Exts
import GHC.Stack
import Generated
import Numeric.Natural
import System.Environment
import System.IO
import System.Mem

data Account = Account {owner :: String, balance :: !Int, tags :: [String], rate, fee :: !Double}
  deriving (Show)

data Packed = Packed !Word8 Bool !Float !Int16 !Char !Word32 deriving (Show)

data Odd = (:%%) Int Int | Int `With` Int deriving (Show)

-- The first field is unpacked, by the declaration of a library whose source is not at hand.
data Mixed = Mixed !(Sum Int) Bool deriving (Show)

inspect :: a -> IO ()
inspect value = keep value >> pure () -- @inspect
{-# NOINLINE inspect #-}

keep :: a -> IO (IORef a)
keep value = newIORef value >>= \ref -> hFlush stdout >> pure ref
{-# NOINLINE keep #-}

shown :: (Show a) => a -> IO ()
shown value = putStrLn ("show: " ++ show value) >> hFlush stdout >> inspect value
{-# NOINLINE shown #-}

evaluated :: IO ()
evaluated = do
  shown (minBound :: Int, maxBound :: Word, -8 :: Int8, -16 :: Int16, -32 :: Int32, -64 :: Int64)
  shown (255 :: Word8, 65535 :: Word16, maxBound :: Word32, maxBound :: Word64)
  shown (['\'', '"', '\\', '\n', '\DEL', '\0'], '\'', '"', "\SO\&H\200\&1" `seq` "\SO\&H\128\&1\ESC[2J")
  shown [0, -0.0, 0.1, 0.01, 1e7, 9999999, 1e23, 5e-324, 1 / 0, -1 / 0, 0 / 0, pi :: Double]
  shown [0.1, 16777216, 3.4e38, 1e-45, -2.5 :: Float]
  shown (True, (), LT, 2 ^ 200 :: Integer, -(3 ^ 10000) :: Integer, 2 ^ 64 :: Natural, 7 :: Natural)
  shown (Just (-3 % 4 :: Rational), Left (Just (-1)) :: Either (Maybe Int) (), 1 :+ (-2 :: Double))
  shown ([[1, 2], [], [3 :: Int]], 'a' :| "b")
  shown (Just (Account "" (-5) ["a", "b"] 0.5 (-1)))
  shown (Packed 200 True 1.5 (-3) 'x' 4000000000)
  shown [(:%%) 1 (-2), 3 `With` 4]
  shown (Just (M.fromList [(n, show n) | n <- [-3 .. 20 :: Int]]), M.empty :: M.Map () ())
  shown (S.fromList "mississippi", IM.fromList [(n * 37, n) | n <- [-9 .. 9 :: Int]])
  shown (IS.fromList [minBound, -65, -1, 0, 63, 64, 1000, maxBound], IS.empty)
  shown (Q.fromList [1 .. 90 :: Int], Q.singleton (Q.fromList "ab"), Q.empty :: Q.Seq ())
  shown (T.drop 2 (T.pack "a text\n"), TL.fromChunks [T.pack "la", T.pack "zy"], T.empty)
  shown (B.drop 1 (B.pack "\0by\200tes"), L.fromChunks [B.pack "la", B.pack "zy"], L.empty)
  shown (Just (listArray (-1, 1) "abc" :: Array Int Char))
  shown (listArray ((0, 'a'), (1, 'b')) [1 ..] :: Array (Int, Char) Int)
  shown (nullPtr `plusPtr` 4096 :: Ptr ())
  myThreadId >>= shown . Just
  mapM_ shown generated

traced :: (HasCallStack) => IO ()
traced = let stack = callStack in evaluate (length (show stack)) >> inspect stack

add3 :: Int -> Int -> Int -> Int
add3 a b c = a + b + c -- @add3
{-# NOINLINE add3 #-}

upFrom :: Int -> [Int]
upFrom n = n `seq` (n : upFrom (n + 1)) -- @upFrom
{-# NOINLINE upFrom #-}

forced :: (Show a) => a -> IO ()
forced value = evaluate (length (show value)) >> inspect value
{-# NOINLINE forced #-}

unshowable :: Int -> IO ()
unshowable n = do
  forced ("größe 日本 😀\x200e", T.pack "größe 日本 😀", 'é')
  let numbers = upFrom n
  _ <- evaluate (numbers !! 1)
  inspect numbers
  let ring = n : (n + 1) : ring
  _ <- evaluate (sum (take 5 ring))
  inspect ring
  evaluate (($ n) $! add3) >>= inspect
  ref <- newIORef n
  full <- newMVar (Just n)
  empty <- newEmptyMVar :: IO (MVar ())
  var <- newTVarIO n
  _ <- readMVar full >>= evaluate
  inspect $! (ref, full, empty, var)
  traced -- @traced
  try (throwIO Overflow) >>= \result -> forced (result :: Either SomeException ())
  forced (Mixed (Sum n) True)
  forced (U.listArray (0, 1) [1, 2] :: U.UArray Int Word8)
  let big = M.fromList [(k, k) | k <- [1 .. 100000 * n]]
  _ <- evaluate (M.size big)
  inspect big
  forced (iterate (\t -> Node t (Leaf n)) (Leaf n) !! 40)

generic :: (Num a, Show b) => a -> b -> String
generic a b = (a + a) `seq` show b
{-# NOINLINE generic #-}

scale :: Double# -> Int# -> [Int] -> Float# -> Int
scale factor n xs bias = I# (double2Int# (factor *## int2Double# n) +# float2Int# bias) + length xs
{-# NOINLINE scale #-}

seven :: Int -> Int -> Int -> Int -> Int -> Int -> Int -> [Int]
seven a b c d e f g = [a, b, c, d, e, f, g]
{-# NOINLINE seven #-}

fib :: Int -> Int
fib n
  | n < 2 = n
  | otherwise = case fib (n - 1) of
      a -> a + fib (n - 2)
{-# NOINLINE fib #-}

describe :: Int -> Maybe Int
describe n = if n > 0 then Just n else Nothing
{-# NOINLINE describe #-}

pending :: [Int] -> Int -> Int
pending xs n = case describe n of
  Just m -> m + length xs
  Nothing -> 0
{-# NOINLINE pending #-}

config :: Account
config = Account "ops" 7 [] 0 1

table :: [Int]
table = map fib [1 .. 5]
{-# NOINLINE table #-}

main :: IO ()
main = do
  [mode] <- getArgs
  n <- evaluate (length mode `div` length mode)
  case mode of
    "evaluated" -> evaluated
    "unshowable" -> unshowable n
    _ -> do
      putStrLn (generic n (Just n))
      print (scale 2.5## 4# [n] 1.5#)
      print (seven n n n n n (-6) 7)
      print (fib (n + 5))
      print (pending [n, n] n)
      print (config, table)
      inspect ()
      performMajorGC
      inspect ()

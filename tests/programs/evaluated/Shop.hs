{-# LANGUAGE GADTs, ImplicitParams, MagicHash, RankNTypes, RecordWildCards, TypeFamilies #-}
-- Only `run` is exported, so all else is private.
module Shop (run) where

import Control.Concurrent
import Control.Concurrent.STM
import Control.Monad.ST
import Data.IORef
import Data.List (sortOn)
import qualified Data.Map as Map
import Data.STRef
import GHC.Exts
import GHC.Stack
import System.IO.Unsafe
import System.Mem

newtype Cents = Cents {unCents :: Int} deriving (Eq, Ord, Show)
data Tier = Regular | Gold deriving Eq
data Order = Order {customer :: String, quantity :: Int, tier :: Tier}

-- An instance that gives other answers than the derived one would.
newtype Loose = Loose Int
instance Eq Loose where _ == _ = True

infixr 5 +++
(+++) :: Int -> Int -> Int
a +++ b = 10 * a + b

counter :: IORef Int
counter = unsafePerformIO (newIORef 41)
{-# NOINLINE counter #-}

forgotten :: IORef Int
forgotten = unsafePerformIO (newIORef 1)
{-# NOINLINE forgotten #-}

squares :: [Int]
squares = map (^ (2 :: Int)) [1 .. 1000]

isLate :: Order -> Bool
isLate order = quantity order > 2

invoice :: Map.Map String Cents -> [Order] -> Order -> Int -> Int
invoice prices orders order count =
  count + length orders + Map.size prices + total -- @invoice
  where total = sum (map quantity (filter isLate orders)) + quantity order

price :: Cents -> Int -> Tier -> String -> Double -> Int
price cents n level name rate =
  unCents cents + n + fromEnum (level == Gold) + length name + round rate -- @price

smallest :: (Ord a, Show a) => a -> [a] -> String
smallest low xs =
  show (minimum (low : xs)) -- @smallest

data Term a where
  Number :: Int -> Term Int
  Noted :: Show note => note -> Term a -> Term a

value :: Term a -> a -> a
value (Number n) start =
  n + start -- @number
value (Noted note term) start =
  length (show note) `seq` value term start -- @noted

type family Element c where Element [e] = e

firstOf :: (?fallback :: Element [Char]) => (forall b. [b] -> Bool) -> [Char] -> Element [Char]
firstOf isEmpty text =
  if isEmpty text then ?fallback else head text -- @family

unboxed :: Int# -> Int
unboxed n# =
  I# (n# +# 1#) <-> 0 -- @unboxed
  where
    infixr 5 <->
    (<->) = (-)

-- These names are also those that the debugger gives to arguments.
arg2 :: Int
arg2 = 20

numbered :: Int -> Int -> (Int, Int) -> Int
numbered one two (arg1, _) =
  one + two + arg1 + arg2 -- @arguments

collatz :: Int -> Int
collatz = go 0
  where
    go steps 1 = steps
    go steps n
      | even n = go (steps + 1) (n `div` 2) -- @even
      | otherwise = go (steps + 1) (3 * n + 1)

traced :: HasCallStack => Int -> Int
traced k = runST $ do
  cell <- newSTRef (k + length (getCallStack callStack))
  readSTRef cell -- @traced

foreign import ccall unsafe "labs" magnitude :: Int -> Int

waiter :: MVar () -> MVar () -> Int -> IO ()
waiter ready gate ticket = do
  putMVar ready () >> takeMVar gate -- @waiting
  print ticket

run :: IO ()
run = do
  print (sum squares)
  modifyIORef counter (+ 1) >> modifyIORef forgotten (+ 1) >> readIORef forgotten >>= print
  shared <- newTVarIO "shared"
  [ready, gate] <- sequence [newEmptyMVar, newEmptyMVar]
  _ <- forkIO (waiter ready gate 77)
  takeMVar ready
  let large = [1 .. 100000 :: Int]
  print (length large)
  performGC >> performGC >> performGC
  let orders = [Order "ann" 3 Gold, Order "bob" 1 Regular, Order "cy" 7 Gold] -- @orders
      prices = Map.fromList [("tea", Cents 1250)]
  mapM_ (\(item, number) -> print (invoice prices orders item number)) (zip orders [1 ..])
  print (price (Cents 1) (length "abcd") Regular "ann" 0.1)
  print (((price (Cents 200) $! 2) Gold $! ['b', 'o', 'b']) $! 2.5)
  performGC
  putStrLn (smallest (3 :: Double) [2.5, 7])
  print (value (Noted 'x' (Number 4)) 5, let ?fallback = '?' in firstOf null "", unboxed 4#)
  print (numbered 1 2 (10, 0))
  print (collatz 27, traced (magnitude (-3)))
  readIORef counter >>= print -- @counter
  readTVarIO shared >>= putStrLn
  putMVar gate ()

-- Raises an exception in the way that its argument names.
module Main (main) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import qualified Data.Map as M
import System.Environment
import System.Exit

data Refusal = Refusal Int String deriving (Show)

instance Exception Refusal

check :: Int -> Int
check n = if n > 0 then error "too big" else n -- @error
{-# NOINLINE check #-}

explain :: Int -> Int
explain n = if n > 0 then error ("bad size: " ++ show n) else n
{-# NOINLINE explain #-}

refuse :: Int -> IO ()
refuse n = do
  when (n > 0) (throwIO (Refusal n "no")) -- @throwIO
  print n
{-# NOINLINE refuse #-}

purely :: Int -> Int
purely n = if n > 0 then throw (Refusal n "never") else n
{-# NOINLINE purely #-}

partial :: Maybe Int -> Int
partial (Just n) = n -- @partial
{-# NOINLINE partial #-}

bottomless :: Int -> Int
bottomless 0 = 0
bottomless n = case bottomless (n + 1) of
  0 -> 0
  m -> m + n
{-# NOINLINE bottomless #-}

invoice :: Integer -> Integer
invoice net = gross
  where
    gross = net + fee -- @gross
    fee = max 30 (gross `div` 50) -- @fee
{-# NOINLINE invoice #-}

price, tax :: Integer
price = tax + 100 -- @price
tax = price `div` 5 -- @tax
{-# NOINLINE price #-}
{-# NOINLINE tax #-}

firstPaid :: [Int] -> Int
firstPaid orders = head (filter (> 100) orders) -- @head
{-# NOINLINE firstPaid #-}

render :: Int -> IO ()
render cents = do
  putStrLn ("first: " ++ show (cents + 1)) -- @render
  putStrLn "rendered"
{-# NOINLINE render #-}

await :: MVar () -> IO ()
await gate = do
  takeMVar gate -- @await
  putStrLn "through"
{-# NOINLINE await #-}

tidily :: Int -> IO ()
tidily n = do
  _ <- try (getEnv "NO_SUCH_VARIABLE") :: IO (Either IOException String)
  bracket (pure ()) (\_ -> putStrLn "tidied") (\_ -> refuse n)
{-# NOINLINE tidily #-}

main :: IO ()
main = do
  [mode] <- getArgs
  n <- evaluate (length mode `div` length mode)
  case mode of
    "error" -> print (check n)
    "computed" -> print (explain n)
    "throwIO" -> refuse n
    "throw" -> print (purely n)
    "pattern" -> print (partial (M.lookup n M.empty))
    "divide" -> print (n `div` (n - 1))
    "overflow" -> print (bottomless n)
    "loop" -> print (invoice (toInteger n))
    "top-loop" -> print price
    "head" -> render (firstPaid [n])
    "blocked" -> newEmptyMVar >>= await
    "tidy" -> tidily n
    "exit" -> exitWith (ExitFailure n)
    _ -> do
      gate <- newEmptyMVar
      victim <- forkIO (await gate)
      yield
      killThread victim
      putMVar gate ()
  putStrLn "done"

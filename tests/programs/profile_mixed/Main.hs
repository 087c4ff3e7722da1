-- Does the one kind of work that its argument names, until it is ended.
module Main (main) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Foreign.C
import System.Environment
import System.IO
import System.Mem

foreign import ccall safe "crunch" crunch :: CLong -> IO CLong
foreign import ccall unsafe "watch_clock" watchClock :: IO ()

inC :: IO ()
inC = forever (crunch 1000000) -- @crunch
{-# NOINLINE inC #-}

collect :: IO ()
collect = do
  let kept = [1 .. 300000] :: [Int]
  forever (evaluate (length kept) >> performMajorGC >> evaluate (last (take 2 kept)))

count :: Int -> Int
count n = if n < 0 then n else count (length (show n) + n)
{-# NOINLINE count #-}

descend :: Int -> Int
descend 0 = count 1
descend n = 1 + descend (n - 1)
{-# NOINLINE descend #-}

left, right :: Int -> IO ()
left n = print (count n + 1)
{-# NOINLINE left #-}
right n = print (count n + 2)
{-# NOINLINE right #-}

main :: IO ()
main = do
  work : rest <- getArgs
  putStrLn "started" >> hFlush stdout
  case work of
    "foreign" -> inC
    "clock" -> watchClock
    "collect" -> collect
    "deep" -> print (descend (read (head rest)))
    "threads" -> forkOn 1 (left 1) >> forkOn 0 (right 1) >> void getLine
    _ -> void getLine

-- Works on top of a stack of the given depth. For each line of its input it does that many rounds
-- of allocating work, and prints how long they took by the clock on the wall, and by the processor's.
module Main (main) where

import Control.Exception
import Control.Monad
import qualified Data.Map.Strict as Map
import GHC.Clock
import System.CPUTime
import System.Environment
import System.IO

histogram :: Int -> Int
histogram rounds = Map.size (foldl add Map.empty [1 .. rounds])
  where
    add counts n = counts `seq` Map.insertWith (+) (n * 7919 `mod` 5003) (1 :: Int) counts

beneath :: Int -> IO Int -> IO Int
beneath 0 work = work
beneath depth work = do
  result <- beneath (depth - 1) work
  pure $! result + depth
{-# NOINLINE beneath #-}

timed :: Int -> IO ()
timed rounds = do
  (start, used) <- (,) <$> getMonotonicTime <*> getCPUTime
  _ <- foldM (\total n -> evaluate (total + histogram (20000 + n))) 0 [1 .. rounds]
  (end, usedNow) <- (,) <$> getMonotonicTime <*> getCPUTime
  putStrLn (unwords (map show [end - start, fromIntegral (usedNow - used) / 1e12]))
  hFlush stdout

main :: IO ()
main = do
  [depth] <- map read <$> getArgs
  void (beneath depth (getContents >>= mapM_ (timed . read) . lines >> pure 0))

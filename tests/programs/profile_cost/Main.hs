-- Does a fixed amount of allocating work on top of a stack of the given depth, and prints how long
-- that took by the clock on the wall, and by the processor's.
module Main (main) where

import Control.Exception
import Control.Monad
import qualified Data.Map.Strict as Map
import GHC.Clock
import System.CPUTime
import System.Environment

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

main :: IO ()
main = do
  [depth, rounds] <- map read <$> getArgs
  (start, used) <- (,) <$> getMonotonicTime <*> getCPUTime
  _ <- beneath depth (foldM (\total n -> evaluate (total + histogram (20000 + n))) 0 [1 .. rounds])
  (end, usedNow) <- (,) <$> getMonotonicTime <*> getCPUTime
  print (end - start)
  print (fromIntegral (usedNow - used) / 1e12 :: Double)

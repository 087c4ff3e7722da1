module Main (main) where

import Control.Monad.State.Strict
import Score
import System.Environment

rank :: Int -> Int
rank n = execState (score 1 n) 0 -- @rank
{-# NOINLINE rank #-}

main :: IO ()
main = do
  [n] <- map read <$> getArgs
  print (rank n, mean (n `mod` 3) (2 :: Double), gcd' n 12, steps n)

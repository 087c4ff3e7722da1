-- Spends 70% of its time in `heavy` and 30% in `light`: they run one loop, in that proportion.
module Main (main) where

import Control.Monad
import System.CPUTime
import System.Environment
import System.Exit
import System.IO

spin :: Int -> Int -> Int
spin 0 acc = acc
spin n acc = spin (n - 1) $! (acc * 31 + n) `rem` 1000003 -- @spin
{-# NOINLINE spin #-}

heavy :: Int -> Int
heavy seed = spin 1400000 seed + 1 -- @heavy
{-# NOINLINE heavy #-}

light :: Int -> Int
light seed = spin 600000 seed + 2 -- @light
{-# NOINLINE light #-}

(<+>) :: Int -> Int -> Int
a <+> b = heavy a + light b + 3
{-# NOINLINE (<+>) #-}

main :: IO ()
main = do
  [milliseconds, status] <- map read <$> getArgs
  putStrLn "started" >> hFlush stdout
  let loop seed = do
        now <- getCPUTime
        when (now < milliseconds * 1000000000) (loop $! seed <+> (seed + 1))
  loop 1
  hPutStrLn stderr "finished"
  when (status /= 0) (exitWith (ExitFailure (fromInteger status)))

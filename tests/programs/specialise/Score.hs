{-# LANGUAGE CPP #-}
{-# LANGUAGE FlexibleContexts #-}
module Score (score, mean, gcd', steps) where

import Control.Monad.State.Strict

#ifdef CURED
{-# INLINABLE score #-}
#endif
score :: (MonadState a m, Integral a) => a -> a -> m ()
score i end -- @score
  | i > end = pure ()
  | otherwise = do
      acc <- get
      put $! (acc * 31 + i `mod` 7) `mod` 1000003
      score (i + 1) end

{-# SPECIALISE mean :: Int -> Double -> Double #-}
mean :: Fractional a => Int -> a -> a
mean n x = if n == 0 then x else (x + mean (n - 1) (x * 3)) / 2 -- @mean

gcd' :: Int -> Int -> Int
gcd' a b = if b == 0 then a else gcd' b (a `rem` b) -- @gcd

steps :: Int -> Int
steps n = hidden n (n + 1) + hidden 3 n

hidden :: Int -> Int -> Int
hidden a b = if a > 1000 then b else 1 + hidden (a * 2 + 1) (b + a) -- @hidden

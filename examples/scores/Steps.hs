module Steps (collatz) where

collatz :: (Integral a) => a -> Int
collatz = go 0
  where
    go steps n
      | n == 1 = steps
      | even n = go (steps + 1) (n `div` 2)
      | otherwise = go (steps + 1) (3 * n + 1)

module Rounding (toMultiple) where

toMultiple :: Int -> Int -> Int
toMultiple unit amount =
  (amount + unit - 1) `div` unit * unit -- @round

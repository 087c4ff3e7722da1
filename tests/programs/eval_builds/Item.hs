-- | A record whose fields can be swapped without a change to any type.
module Item (Item (..), stock) where

data Item = Item {count :: Int, price :: Int}

stock :: Int -> [Item]
stock size = [Item number (4 * number) | number <- [1 .. size]]
{-# NOINLINE stock #-}

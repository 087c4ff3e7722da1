module Lines (unused, viaLineless) where

{-# NOINLINE viaLineless #-}
viaLineless :: Int -> Int
viaLineless n = n * n -- @called

unused :: Int -> Int
unused n = n + n -- @unused

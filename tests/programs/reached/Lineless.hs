{-# OPTIONS_GHC -g0 #-}

-- A module without debug data, which calls one that has it.
module Lineless (later) where

import Lines (viaLineless)

{-# NOINLINE later #-}
later :: Int -> [Int]
later n = map (\m -> viaLineless (m + n)) [1, 2]

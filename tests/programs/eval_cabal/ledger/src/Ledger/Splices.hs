{-# LANGUAGE TemplateHaskell #-}

-- | Declarations for other modules to splice.
module Ledger.Splices (constant) where

import Language.Haskell.TH (Dec, Q, mkName, normalB, sigD, valD, varP)

constant :: String -> Int -> Q [Dec]
constant name value =
  sequence [sigD (mkName name) [t|Int|], valD (varP (mkName name)) (normalB [|value|]) []]

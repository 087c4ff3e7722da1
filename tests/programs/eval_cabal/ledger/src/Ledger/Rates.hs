-- | A module that the package hides.
module Ledger.Rates (Rate (..), standard) where

newtype Rate = Rate {percent :: Int}

standard :: Rate
standard = Rate 20

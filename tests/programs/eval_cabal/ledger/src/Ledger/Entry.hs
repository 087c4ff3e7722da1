{-# LANGUAGE TemplateHaskell #-}

-- | Entries, and their balance after tax.
module Ledger.Entry (Entry (..), balance, reversal) where

import qualified Data.Sequence as Seq
import Ledger.Rates (Rate (..), standard)
import Ledger.Splices (constant)

data Entry = Entry {debit :: Int, credit :: Int}

constant "fee" 3

balance :: Seq.Seq Entry -> Int
balance entries = taxed standard (sum (fmap net entries)) -- @balance

net :: Entry -> Int
net entry = debit entry - credit entry - fee

taxed :: Rate -> Int -> Int
taxed rate amount = amount + amount * percent rate `div` 100 -- @taxed

-- | The program does not call this.
reversal :: Entry -> Entry
reversal (Entry out back) = Entry back out

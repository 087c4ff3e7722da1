module Ledger.Account
  ( Entry (..)
  , balance
  , motto
  ) where

import qualified Data.Map as Map
import Ledger.Fees (fee)
import Paths_ledger (getDataFileName)

data Entry = Deposit Int | Withdrawal Int deriving (Show)

balance :: [(String, Entry)] -> Map.Map String Int
balance entries =
  Map.fromListWith (+) [(owner, change entry) | (owner, entry) <- entries] -- @balance

change :: Entry -> Int
change = \case
  Deposit amount -> amount
  Withdrawal amount ->
    negate (amount + fee amount) -- @withdrawal

motto :: IO String
motto = getDataFileName "motto.txt" >>= readFile

-- | The program does not import this module.
module Ledger.Audit (audit) where

import Ledger.Entry (Entry (..))

foreign import ccall unsafe "ledger_checksum" checksum :: Int -> Int

audit :: Entry -> Int
audit entry = checksum (debit entry)

module Ledger.Fees (fee) where

import Foreign.C.Types (CInt (..))
import Rounding (toMultiple)

foreign import ccall unsafe "base_fee" baseFee :: CInt

fee :: Int -> Int
fee amount = toMultiple 5 (fromIntegral baseFee + amount `div` 10) -- @fee

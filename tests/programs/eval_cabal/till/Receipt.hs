-- | A second module of the executable.
module Receipt (receipt) where

import Data.Text (Text, unpack)

receipt :: Text -> Int -> String
receipt owner amount = unpack owner ++ ": " ++ show amount -- @receipt

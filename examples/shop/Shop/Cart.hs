module Shop.Cart (Item (..), total') where

import Foreign
import Foreign.C

foreign import ccall "checksum" checksum :: Ptr Word8 -> CSize -> IO CUInt

data Item = Item {name :: String, cents :: Int, barcode :: Ptr Word8}

verified :: Item -> IO Int
verified item = do
  code <- checksum (barcode item) 64
  pure (if code == 0 then 0 else cents item)

total' :: [Item] -> IO Int
total' [] = pure 0
total' (item : rest) = do
  price <- verified item
  others <- total' rest
  pure (price + others)

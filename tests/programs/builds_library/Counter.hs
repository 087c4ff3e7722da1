module Counter () where

import Foreign.C.Types (CInt (..))

foreign export ccall count :: CInt -> IO CInt

report :: Int -> IO Int
report n = do -- @report
  putStrLn "counting" -- @first
  print n -- @second
  pure (n + 1)
{-# NOINLINE report #-}

count :: CInt -> IO CInt
count n = do
  total <- report 3 -- @call
  pure (n + fromIntegral total)

{-# OPTIONS_GHC -O1 #-}
module Optimised (withNumber) where

withNumber :: Int -> (Int -> IO ()) -> IO ()
withNumber n action = do
  action n -- @each
  print (n + 1) -- @each-done
{-# NOINLINE withNumber #-}

module Main (main) where

import Control.Exception (evaluate)
import Shop.Cart

checkout :: [Item] -> IO Int
checkout items = do -- @checkout
  putStrLn "checking out"
  cents <- evaluate (total' items) -- @checkout-call
  putStrLn ("total " ++ show cents)
  pure cents
{-# NOINLINE checkout #-}

serve :: Int -> IO ()
serve n = do -- @serve
  cents <- checkout [Item "tea" n, Item "jam" 4] -- @serve-call
  print (cents + n)
{-# NOINLINE serve #-}

main :: IO ()
main = do -- @main
  n <- length <$> pure "abc"
  serve n -- @main-call
  putStrLn "done"

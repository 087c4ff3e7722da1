-- Crashes in C, because the jam has no barcode.
module Main (main) where

import Foreign
import Shop.Cart

checkout :: [Item] -> IO ()
checkout cart = do
  due <- total' cart
  putStrLn ("due: " ++ show due)

main :: IO ()
main = do
  scanned <- callocBytes 64
  checkout [Item "tea" 350 scanned, Item "jam" 425 nullPtr]
  putStrLn "thank you"

-- Dies of an exception that does not say where it came from.
module Main (main) where

import qualified Data.Map as Map

prices :: Map.Map String Int
prices = Map.fromList [("tea", 350), ("jam", 425)]

charge :: String -> IO ()
charge item = do
  let cents = prices Map.! item
  print cents
  putStrLn "charged"

main :: IO ()
main = do
  charge "tea"
  charge "scones"
  putStrLn "done"

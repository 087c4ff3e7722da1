module Main (main) where

import Stock.Count (report)

main :: IO ()
main = do
  putStrLn "opening"
  report 3 -- @call
  putStrLn "closing"

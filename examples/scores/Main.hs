-- Slow, because `collatz` is overloaded and lives in another module.
module Main (main) where

import Steps

main :: IO ()
main = print (maximum (map collatz [1 .. 300000 :: Int]))

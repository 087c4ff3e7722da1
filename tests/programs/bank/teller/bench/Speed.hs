module Main (main) where

import System.Directory (getCurrentDirectory)

main :: IO ()
main = getCurrentDirectory >>= putStrLn . ("folder=" ++)

module Main (main) where

import Ledger.Account
import System.Directory (getCurrentDirectory)
import System.Environment (getEnvironment)

main :: IO ()
main = do
  getCurrentDirectory >>= putStrLn . ("folder=" ++)
  getEnvironment >>= mapM_ (\(name, value) -> putStrLn ("variable " ++ name ++ "=" ++ value))
  motto >>= putStr
  print (balance [("ann", Withdrawal 20)]) -- @check

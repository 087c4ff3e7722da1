{-# LANGUAGE OverloadedStrings #-}
{-# LANGUAGE TemplateHaskell #-}

-- | Prints the balance of a few entries.
module Main (main) where

import qualified Data.Sequence as Seq
import Ledger.Entry (Entry (..), balance)
import Ledger.Splices (constant)
import Receipt (receipt)

constant "float" 50

close :: Seq.Seq Entry -> IO ()
close entries = do
  putStrLn (receipt "ann" (float + balance entries)) -- @close
  print (Seq.length entries)

main :: IO ()
main = close (Seq.fromList [Entry 123 20, Entry 45 39])
